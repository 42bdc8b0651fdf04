"""What a row has besides features and targets: its weight, its time and its group."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.columns import Column
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.features import Matrix, read_as
from manyleaf.tables.messages import error_at, show
from manyleaf.tables.options import KindOption
from manyleaf.tables.schema import Feature

_WEIGHT_REMEDY = "a weight is a finite number, zero or more"


def read_weights(column: Column) -> NDArray[np.float64]:
    weights = np.asarray(column.amounts(), np.float64)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        index = int(valid.argmin())
        found = "missing" if np.isnan(weights[index]) else show(column.cells[index])
        raise error_at(index, column.name, f"the weight is {found}; {_WEIGHT_REMEDY}")
    if not weights.any():
        raise error_at(None, column.name, "every weight is zero; give some row a positive weight")
    return weights


def read_times(column: Column, given: KindOption | None) -> NDArray[np.float64]:
    values = read_as(column, None if given == "category" else given)[1]
    times = np.asarray(column.read("date") if values is None else values, np.float64)
    if not (finite := np.isfinite(times)).all():
        problem = "the time is missing or infinite; every row needs one in the time column"
        raise error_at(int(finite.argmin()), column.name, problem)
    if times.min() == times.max():
        raise error_at(None, column.name, "every row has the same time; name another time column")
    return times


def sorting_date(features: Sequence[Feature], matrix: Matrix) -> int | None:
    """The only date feature, if the rows are sorted by it, forward or backward."""
    found = [index for index, feature in enumerate(features) if feature.kind == "date"]
    if len(found) != 1:
        return None
    times = matrix[:, found[0]]
    steps = np.diff(times)
    return found[0] if steps.any() and ((steps >= 0).all() or (steps <= 0).all()) else None


def read_groups(column: Column) -> NDArray[np.int64]:
    """Codes that depend on neither row order nor format. A row with no group is alone in one."""
    distinct, places = column.values()
    words = list(map(word_of, distinct))
    named = sorted(column.conventions.categories_among(set(words)))
    codes = dict(zip(named, range(len(named)), strict=True))
    groups: NDArray[np.int64] = np.array([codes.get(word, -1) for word in words], np.int64)[places]
    alone = groups < 0
    groups[alone] = len(named) + np.arange(np.count_nonzero(alone))
    if not named or not groups.any():
        raise error_at(None, column.name, "it has fewer than two groups; name another column")
    return groups
