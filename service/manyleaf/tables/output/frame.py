"""Predictions as a table: the columns carried through, the outputs, then a classifier's labels."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema


class Layout:
    """Keep it between batches: it holds each target's classes as a column."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._outputs = list(schema.outputs)
        self._classes: list[pl.Series] = []
        taken = set(self._outputs)
        for target in schema.targets if schema.task != "regression" else ():
            name = f"{target.name}_label"
            while name in taken:
                name += "_"
            taken.add(name)
            last = target.classes[-1]
            # Classes are sorted, so the last one says whether signed integers can hold them.
            huge = isinstance(last, int) and last >= 2**63
            self._classes.append(pl.Series(name, target.classes, pl.UInt64 if huge else None))
        self._names = taken

    def frame(self, predictions: NDArray[Any], kept: pl.DataFrame | None = None) -> pl.DataFrame:
        frame = pl.DataFrame(np.asfortranarray(predictions), self._outputs, orient="row")
        if self._classes:
            chosen = self._schema.class_positions(predictions).T
            frame = frame.hstack([c.gather(i) for c, i in zip(self._classes, chosen, strict=True)])
        if kept is None or not kept.width:
            return frame
        for name in self._names.intersection(kept.columns):
            raise error_at(None, name, "an output has this name; rename the column to keep it")
        return kept.hstack(frame)
