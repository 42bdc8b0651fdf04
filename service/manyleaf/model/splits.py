"""What the splits of one tree ask, in terms of the model's features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.columns import MAX_SET_CATEGORIES, SET_KINDS, Column
from manyleaf.core.trees import Trees

if TYPE_CHECKING:
    from manyleaf.model.model import Model


class Split(NamedTuple):
    node: int
    column: Column
    threshold: float
    missing_left: bool
    # In place of the threshold: whether each code goes left.
    codes_left: NDArray[np.bool_] | None


def splits_of(model: Model, trees: Trees) -> Iterator[Split]:
    arrays, sets, columns = trees.arrays, iter(trees.arrays["sets"]), {}
    nodes = np.flatnonzero(arrays["left"] >= 0)
    fields = (arrays[name][nodes].tolist() for name in ("feature", "threshold", "missing_left"))
    for node, place, threshold, missing_left in zip(nodes.tolist(), *fields, strict=True):
        if place not in columns:
            columns[place] = model.columns[place]
        column, goes_left = columns[place], None
        known = len(model.schema.features[column.input].categories) or None
        if column.kind == "number" and known:
            goes_left = np.append(np.arange(known) <= threshold, bool(missing_left))
        elif column.kind == "lookup":
            goes_left = np.array(column.table, np.float64) <= threshold
        elif column.kind in SET_KINDS:
            goes_left = np.unpackbits(next(sets), bitorder="little") > 0
            goes_left[MAX_SET_CATEGORIES] = missing_left
            if len(column.table):
                codes = np.ceil(np.array(column.table) - 0.5).clip(0, MAX_SET_CATEGORIES)
                goes_left = goes_left[codes.astype(np.intp)]
            if column.kind != "category":
                # Its table's last entry is for other codes, and not for a missing one.
                goes_left[-1] = missing_left
        if goes_left is None:
            yield Split(node, column, threshold, bool(missing_left), None)
        else:
            yield Split(node, column, threshold, bool(goes_left[-1]), goes_left[:-1][:known])
