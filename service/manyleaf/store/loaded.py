"""A version in memory, ready to answer."""

from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from manyleaf.model.intervals import Intervals, level_of
from manyleaf.model.model import Model
from manyleaf.store.versions import Version
from manyleaf.store.window import Window
from manyleaf.tables.rows import RowReader

if TYPE_CHECKING:
    from manyleaf.tables.output.frame import Layout


class Loaded:
    def __init__(self, version: Version, model: Model, window_seconds: float = 0) -> None:
        self.version = version
        self.model = model
        self.nbytes, self.row_cycles = model.nbytes, model.row_cycles
        # Made now, since indexing many categories would stall the first request and all behind it.
        self.reader = RowReader(model.schema)
        self.predictor: Model | Intervals = model
        self.window = Window(model, window_seconds) if window_seconds and model.profile else None
        self._by_coverage: dict[int, Loaded] = {}

    def with_intervals(self, coverage: float) -> Loaded:
        if (level := level_of(coverage)) not in self._by_coverage:
            own = copy(self)
            own.predictor, own._by_coverage = self.model.intervals(coverage), {}
            vars(own).pop("layout", None)
            self._by_coverage[level] = own
        return self._by_coverage[level]

    @cached_property
    def layout(self) -> Layout:
        # It needs polars, which is slow to import.
        from manyleaf.tables.output.frame import Layout

        return Layout(self.predictor.schema)
