"""Metrics of (rows, outputs) arrays, each giving a value per output; NaN where it is undefined.

Weights are None, or have a column for each output or one for all. Zero masks a cell.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats

type Cells = NDArray[Any]

LOWEST_PROBABILITY = 1e-7
_NDCG_PLACES = 10
# Sorting takes several copies, so wide arrays go a few columns at a time.
_CELLS_AT_ONCE = 1 << 20


def rmse(truth: Cells, predicted: Cells, weights: Cells | None) -> Floats:
    return _root_mean_square(_half_errors(truth, predicted, weights), weights, factor=2)


def mae(truth: Cells, predicted: Cells, weights: Cells | None) -> Floats:
    with np.errstate(over="ignore"):
        return 2 * pinball(truth, predicted, weights, np.array(0.5))


def pinball(truth: Cells, predicted: Cells, weights: Cells | None, levels: Floats) -> Floats:
    errors = _half_errors(truth, predicted, weights)
    with np.errstate(over="ignore"):
        return 2 * mean(np.maximum(levels * errors, (levels - 1) * errors), weights)


def r2(truth: Cells, predicted: Cells, weights: Cells | None) -> Floats:
    # Measured from a known cell, a constant has no spread at all, not even from rounding.
    known = np.zeros(1, np.intp) if weights is None else weights.argmax(axis=0)
    shifted = _half_errors(truth, np.take_along_axis(truth, known[None], 0), weights)
    spread = _root_mean_square(_half_errors(shifted, mean(shifted, weights), weights), weights, 4)
    with np.errstate(over="ignore"):
        return 1 - _ratio(rmse(truth, predicted, weights), spread) ** 2


def log_loss(truth: Cells, predicted: Cells, weights: Cells | None) -> Floats:
    own = np.where(truth, predicted, 1 - predicted)
    return -mean(np.log(own.clip(LOWEST_PROBABILITY, 1 - LOWEST_PROBABILITY)), weights)


def accuracy(truth: Cells, decisions: Cells, weights: Cells | None) -> Floats:
    return mean(truth == decisions, weights)


def f1(truth: Cells, decisions: Cells, weights: Cells | None) -> Floats:
    found = mean(np.logical_and(truth, decisions), weights)
    return _ratio(2 * found, mean(truth, weights) + mean(decisions, weights))


def auc_and_average_precision(truth: Cells, predicted: Cells, weights: Cells | None) -> Floats:
    """(2, outputs)"""
    weights = np.broadcast_to(1.0 if weights is None else weights, truth.shape)
    step = max(1, _CELLS_AT_ONCE // len(truth))
    spans = (slice(first, first + step) for first in range(0, truth.shape[1], step))
    return np.hstack([_areas(truth[:, s].T, predicted[:, s].T, weights[:, s].T) for s in spans])


def _areas(truth: Cells, predicted: Cells, weights: Cells) -> Floats:
    """These arrays are (outputs, rows). Only the positive cells need their place looked up."""
    order = np.ascontiguousarray(-predicted).argsort(axis=1)
    scores, weights = (np.take_along_axis(own, order, 1) for own in (predicted, weights))
    positives = np.take_along_axis(truth, order, 1) * weights.astype(np.float64)
    is_first = np.ones(scores.shape, bool)
    is_first[:, 1:] = scores[:, 1:] != scores[:, :-1]
    starts = np.flatnonzero(is_first)
    outputs, places = positives.nonzero()
    runs = starts.searchsorted(outputs * scores.shape[1] + places, side="right")
    first, end = (
        np.r_[starts, scores.size][own] - outputs * scores.shape[1] for own in (runs - 1, runs)
    )
    found, seen = (
        np.pad(own.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
        for own in (positives, weights)
    )
    wrong = seen - found
    # Negatives that tie with a positive count for half.
    beaten = wrong[outputs, -1] - (wrong[outputs, first] + wrong[outputs, end]) / 2
    precision = found[outputs, end] / seen[outputs, end]
    sums = [
        np.bincount(outputs, positives[outputs, places] * own, len(scores))
        for own in (beaten, precision)
    ]
    return np.array([_ratio(sums[0], found[:, -1] * wrong[:, -1]), _ratio(sums[1], found[:, -1])])


def ndcg(truth: Cells, predicted: Cells, weights: Cells | None, groups: Cells) -> Floats:
    """Of each group's first ten rows, with gains of 2^relevance - 1. Tied rows share their places,
    a group with nothing relevant scores 1, one with nothing known is left out, and weights only
    mask."""
    is_known = np.broadcast_to(True if weights is None else weights > 0, truth.shape)
    codes, values = np.unique_inverse(groups).inverse_indices, []
    for gains, scores, known in zip(2.0**truth.T - 1, predicted.T, is_known.T, strict=True):
        own, ideal = (
            _dcg(gains[known], key[known], codes[known], int(codes.max()) + 1)
            for key in (scores, gains)
        )
        by_group = np.where(ideal > 0, _ratio(own, ideal), 1)[np.unique(codes[known])]
        values.append(by_group.mean() if known.any() else np.nan)
    return np.array(values)


def _dcg(gains: Floats, scores: Cells, groups: Cells, count: int) -> Floats:
    order = np.lexsort((-scores, groups))
    gains, scores, groups = gains[order], scores[order], groups[order]
    places = np.arange(len(order)) - groups.searchsorted(groups)
    ties = ((places == 0) | (scores != np.roll(scores, 1))).cumsum() - 1
    discounts = np.bincount(ties, (places < _NDCG_PLACES) / np.log2(places + 2)) / np.bincount(ties)
    return np.bincount(groups, gains * discounts[ties], count).astype(np.float64)


def concordance(durations: Cells, events: Cells, risks: Cells, weights: Cells | None) -> Floats:
    """Harrell's, for one output: how often a row that had its event before another ended has the
    higher risk. Equal risks count for half."""
    own = np.ones(len(risks)) if weights is None else weights[:, 0].astype(np.float64)
    is_event, ranks = events[:, 0] > 0, np.unique_inverse(risks[:, 0]).inverse_indices
    # A row that was censored at some time outlived the events of that time.
    times = 2 * np.unique_inverse(durations[:, 0]).inverse_indices + ~is_event
    comparable = _pairs(np.zeros_like(ranks), times, own * is_event, own)
    agreeing = _pairs(ranks, times, own * is_event, own) / 2
    # Two ranks that differ do so at one highest bit, where the higher has a one.
    for bit in range(int(ranks.max()).bit_length()):
        is_high = (ranks >> bit) % 2 == 1
        agreeing += _pairs(ranks >> (bit + 1), times, own * (is_event & is_high), own * ~is_high)
    return _ratio(np.array([agreeing]), np.array([comparable]))


def _pairs(groups: Cells, times: Cells, earlier: Floats, later: Floats) -> float:
    """The sum of earlier[i] * later[j] over the rows of one group with times[i] < times[j]."""
    span = int(times.max()) + 1
    keys = groups * span + times
    order = keys.argsort()
    keys, totals = keys[order], np.r_[0, later[order].cumsum()]
    after, end = keys.searchsorted(keys, side="right"), keys.searchsorted((keys // span + 1) * span)
    return float((earlier[order] * (totals[end] - totals[after])).sum())


def _half_errors(truth: Cells, predicted: Cells, weights: Cells | None) -> Floats:
    """Halves, because the difference of two finite numbers can overflow."""
    errors = np.asarray(truth, np.float64) / 2 - predicted / 2
    return errors if weights is None else np.asarray(np.where(weights > 0, errors, 0))


def _root_mean_square(values: Floats, weights: Cells | None, factor: int) -> Floats:
    largest = abs(values).max(axis=0)
    squares = (values / np.where(largest > 0, largest, 1)) ** 2
    with np.errstate(over="ignore"):
        return np.asarray(np.sqrt(mean(squares, weights)) * largest * factor)


def mean(values: Cells, weights: Cells | None) -> Floats:
    totals = np.array(len(values)) if weights is None else weights.sum(axis=0, dtype=np.float64)
    # A power of two keeps the sums in range, and rounds nothing.
    unit = np.ldexp(1.0, -np.frexp(totals)[1])
    return _ratio(
        (values * (unit if weights is None else weights * unit)).sum(axis=0), totals * unit
    )


def _ratio(top: Cells, bottom: Cells) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))
