"""Rows that were copied, as by oversampling or a bad join. A held-out copy of a training row would
flatter the model, so copies are held out together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.training.subsets import Subset

_MOST_COLUMNS = 32
_ODD = np.uint64(0x9E3779B97F4A7C15)
# Fewer copies than this share of the rows hardly move a score.
_FEWEST_COPIES = 0.02
# Rows that merely have the same features mostly differ in their targets.
_SAME_TARGETS = 0.95
_TIMES_CHANCE = 10
_ROWS_FOR_CHANCE = 5000


def copy_groups(rows: Subset) -> NDArray[np.int64] | None:
    """A code for each row of the table, equal for copies; None if there are few, or if features
    of few values explain them."""
    examples = rows.examples
    inputs, targets = _spread(examples.features.shape[1]), _spread(examples.targets.shape[1])
    keys = np.zeros(len(rows), np.uint64)
    for index in inputs:
        keys = _mixed(keys, rows.feature(index))
    alike = len(rows) - len(np.unique(keys))
    if alike < _FEWEST_COPIES * len(rows):
        return None
    known, feature_keys = rows.known(), keys
    for index in targets:
        column = rows.take(examples.targets[:, index])
        if known is not None:
            column = _filled(column, known[:, index], feature_keys)
        keys = _mixed(keys, column)
    _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    sample = rows.sample(_ROWS_FOR_CHANCE, 0)
    shares = (
        np.unique(sample.feature(index), return_counts=True)[1] / len(sample) for index in inputs
    )
    by_chance = np.prod([(own**2).sum() for own in shares]) * len(rows) ** 2
    if (
        len(rows) - len(sizes) < _SAME_TARGETS * alike
        or (sizes**2).sum() < _TIMES_CHANCE * by_chance
    ):
        return None
    # Numbered by first row, so that the split does not depend on the values' bits.
    firsts = np.full(len(sizes), len(rows))
    np.minimum.at(firsts, codes, np.arange(len(rows)))
    groups = np.zeros(len(examples.targets), np.int64)
    groups[rows.positions()] = firsts[codes]
    return groups


def _filled(column: NDArray[Any], known: NDArray[np.bool_], keys: NDArray[Any]) -> NDArray[Any]:
    """A gap does not tell a copy apart, so it takes a value from a row with the same key."""
    codes, values = np.unique_inverse(keys).inverse_indices, np.zeros_like(column)
    values[codes[known]] = column[known]
    return np.where(known, column, values[codes])


def _spread(count: int) -> list[int]:
    return list(range(0, count, -(-count // _MOST_COLUMNS)))


def _mixed(keys: NDArray[np.uint64], column: NDArray[np.generic]) -> NDArray[np.uint64]:
    mixed = (keys ^ column.astype(np.float64).view(np.uint64)) * _ODD
    return np.asarray(mixed ^ (mixed >> np.uint64(32)))
