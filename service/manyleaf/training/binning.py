"""From a schema's features to the columns that trees split on, fitted to the training rows."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from manyleaf.core.bins import Bins, find_edges
from manyleaf.core.columns import MAX_SET_CATEGORIES, Column, ColumnKind, Columns
from manyleaf.tables.dates import SECONDS_A_DAY
from manyleaf.tables.schema import Schema
from manyleaf.training.category_statistics import TargetSignals, category_statistics
from manyleaf.training.ordered_levels import levels_seen
from manyleaf.training.subsets import Subset

# About 500 rows to a bin; more would hardly move an edge.
_ROWS_FOR_EDGES = 1 << 17
_CALENDAR: tuple[ColumnKind, ...] = ("weekday", "day_of_month", "month", "day_of_year")


class Binning:
    def __init__(
        self, schema: Schema, training: Subset, max_bins: int, seed: int, threads: int
    ) -> None:
        self._schema, self._training, self._seed, self._threads = schema, training, seed, threads
        stored, trained = zip(*self._each_column(), strict=True)
        # What the model keeps, and every row but the training rows goes through.
        self.columns = Columns.of(stored)
        self._training_columns = Columns.of(trained) if self.columns.arrays["tables"].size else None
        sample = training.sample(_ROWS_FOR_EDGES, seed)
        matrix, rows = training.examples.features, sample.rows
        if not training.peers.is_alone:
            matrix, rows = training.peers.pooled(sample.features()), None
        self._edges = find_edges(matrix, rows, self.columns, max_bins, threads)
        for index in self.columns.is_kind("category").nonzero()[0].tolist():
            self._edges.part_codes(index, len(schema.features[stored[index].input].categories))

    def bins(self, subset: Subset) -> Bins:
        own = self._training_columns if subset is self._training else None
        features = subset.examples.features
        return Bins(features, subset.rows, own or self.columns, self._edges, self._threads)

    def _each_column(self) -> Iterator[tuple[Column, Column]]:
        """Each column as the model stores it, and as the training rows see it."""
        for index, feature in enumerate(self._schema.features):
            categories = len(feature.categories)
            if feature.ordered and categories > 2:
                yield (Column(index),) * 2
                # A set could not place a level that no row has.
                if not levels_seen(self._training, index, categories).all():
                    continue
            if categories > MAX_SET_CATEGORIES:
                codes = self._training.feature(index)
                yield from category_statistics(index, codes, categories, self._signals)
                continue
            # With two categories, a threshold can already make every set.
            kinds: list[ColumnKind] = ["category" if categories > 2 else "number"]
            if feature.kind == "date":
                kinds += _CALENDAR
                instants = self._training.feature(index)
                has_times = (instants[np.isfinite(instants)] % SECONDS_A_DAY).any()
                if self._training.peers.total(has_times):
                    kinds.append("time_of_day")
            yield from ((Column(index, kind),) * 2 for kind in kinds)

    @cached_property
    def _signals(self) -> TargetSignals:
        return TargetSignals(self._schema, self._training, self._seed)
