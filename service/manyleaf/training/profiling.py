"""Measures a finished model's Profile."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.bins import find_edges
from manyleaf.core.columns import Columns
from manyleaf.core.histograms import BINS, NO_EDGE, Binner, Histograms
from manyleaf.model.model import Model
from manyleaf.model.profile import CALIBRATION_GROUPS, Profile
from manyleaf.training.evaluation import truth_by_output
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset

# The sample has this many cells if it can, between these numbers of rows.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1 << 19, 512, 4096
_CALIBRATION_CELLS, _FEWEST_HELD_OUT = 1 << 20, 100
# Beyond these, two fits of one recipe differ by whole orders of magnitude, to no effect.
_PROBABILITIES = 0.01, 0.99
# More than a float32 rounds.
_SAME_VALUE = 1e-6
_TRIMMED_SHARE, _CELLS_AT_ONCE = 0.001, 1 << 16


def profile_of(
    model: Model, plan: Plan, rows: Subset, held_out: tuple[Subset, Floats] | None, threads: int
) -> Profile:
    schema = model.schema
    width = len(schema.features) + len(schema.outputs)
    sample = rows.sample(min(max(_CELLS // width, _FEWEST_ROWS), _MOST_ROWS), 0)
    pooled, own = rows.peers.pooled, sample.features()
    matrix, is_category = pooled(own), np.array(schema.feature_kinds) == "category"
    edges, (typical, spreads) = _edges(matrix, threads), _middles(matrix)
    # A feature that the sample has one value of may still be one that the trees use.
    is_constant = (edges[:, 0] == NO_EDGE) & (abs(typical) < NO_EDGE / 2)
    value = typical[is_constant, None]
    edges[is_constant, :2] = value + np.maximum(abs(value), 1e-3) * _SAME_VALUE * [-1, 1]
    edges[np.array(schema.feature_kinds) == "boolean"] = [0.5, *[NO_EDGE] * (BINS - 2)]
    for feature in np.flatnonzero(is_category):
        edges[feature] = _commonest(pooled(sample.feature(int(feature))))
        typical[feature] = edges[feature, 0]
    features = _counted(matrix, edges, is_category)

    # Answers to held-out rows are more like those to new rows, unless they are of one season.
    is_fair = held_out is not None and model.report.held_out != "latest rows"
    if held_out and is_fair and len(held_out[1]) >= _FEWEST_HELD_OUT:
        answers = _thinned(held_out[1], len(sample))
    else:
        answers = model.predict_encoded(own, threads)
    answers = pooled(answers)
    if schema.task != "regression":
        answers = answers.clip(*_PROBABILITIES)
    outputs = _counted(answers, _edges(answers, threads), np.zeros(answers.shape[1], bool))
    has_truth = rows.peers.is_alone and plan.losses[0] != "cox"
    calibration = _calibration(plan, *held_out) if held_out and has_truth else None
    return Profile(features, typical, spreads, outputs, calibration)


def _thinned(by_row: NDArray[Any], most: int) -> NDArray[Any]:
    """The same rows of any array of that length."""
    if len(by_row) <= most:
        return by_row
    return by_row[np.random.default_rng(0).choice(len(by_row), most, replace=False)]


def _edges(matrix: Any, threads: int) -> Floats:
    found = find_edges(matrix, None, Columns.numbers(matrix.shape[1]), BINS, threads)
    is_used = np.arange(BINS - 1) < found.counts[:, None]
    return np.where(is_used, found.values[:, : BINS - 1], NO_EDGE).clip(-NO_EDGE, NO_EDGE)


def _commonest(codes: NDArray[Any]) -> Floats:
    distinct, sizes = np.unique(codes[codes == codes], return_counts=True)
    return np.append(distinct[np.argsort(-sizes, kind="stable")], [NO_EDGE] * BINS)[: BINS - 1]


def _counted(matrix: Any, edges: Floats, is_category: NDArray[np.bool_]) -> Histograms:
    counts = np.zeros((len(edges), BINS + 1))
    Binner(edges, is_category).count(matrix, None, 1, counts)
    return Histograms(edges, counts.astype(np.uint16))


@np.errstate(over="ignore", invalid="ignore")
def _middles(matrix: Any) -> tuple[Floats, Floats]:
    """Each column's median, which is one of its values, and its spread."""
    rows, width = matrix.shape
    medians, spreads, step = np.empty(width), np.empty(width), _CELLS_AT_ONCE // rows
    for block in (slice(start, start + step) for start in range(0, width, step)):
        cells = matrix[:, block]
        cells = np.array((cells if isinstance(cells, np.ndarray) else cells.toarray()).T, order="C")
        cells.sort()
        last = np.maximum((cells == cells).sum(axis=1, keepdims=True) - 1, 0)
        trimmed = (last * _TRIMMED_SHARE).astype(np.intp)
        low, middle, high = (
            np.take_along_axis(cells, at, 1) for at in (trimmed, last // 2, last - trimmed)
        )
        gaps = np.nan_to_num(cells.clip(low, high).astype(np.float64) - middle, copy=False)
        means = gaps.mean(axis=1)
        medians[block], spreads[block] = middle[:, 0], np.sqrt((gaps**2).mean(axis=1) - means**2)
    # A sparse matrix has no negative zeros.
    return np.nan_to_num(medians + 0.0, nan=NO_EDGE), np.nan_to_num(spreads, posinf=0)


@np.errstate(over="ignore", invalid="ignore")
def _calibration(plan: Plan, rows: Subset, answers: Floats) -> Floats:
    outputs = answers.shape[1]
    most = _CALIBRATION_CELLS // outputs
    answers, truth = _thinned(answers, most), _thinned(truth_by_output(plan, rows), most)
    known = True if (own := rows.known()) is None else _thinned(own, most)[:, plan.output_targets]
    low = answers.min(axis=0)
    unit = np.where(answers.max(axis=0) > low, answers.max(axis=0) - low, 1)
    # From the low end and in units of the range, so that large targets keep their digits.
    answers, truth = np.nan_to_num((answers - low) / unit), (truth - low) / unit
    groups = (answers * CALIBRATION_GROUPS).astype(np.intp).clip(0, CALIBRATION_GROUPS - 1)
    groups = (groups + np.arange(outputs) * CALIBRATION_GROUPS).ravel()
    sizes, *sums = (
        np.bincount(groups, np.where(known, own, 0).ravel(), outputs * CALIBRATION_GROUPS)
        .reshape(outputs, -1)
        .T
        for own in (np.ones_like(answers), answers, truth, truth**2)
    )
    predicted, actual, squares = (own / np.maximum(sizes, 1) for own in sums)
    spread = np.sqrt(np.maximum(squares - actual**2, 0))
    table = np.array([sizes, low + predicted * unit, low + actual * unit, spread * unit])
    return np.ascontiguousarray(np.nan_to_num(table.T))
