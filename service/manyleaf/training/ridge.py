"""A ridge regression of the targets on the numeric features, for the trees to start from."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.blas import one_blas_thread
from manyleaf.core.linear import Linear
from manyleaf.tables.schema import Schema
from manyleaf.training.plan import Plan
from manyleaf.training.standardise import centre_and_scale
from manyleaf.training.subsets import Subset

# The fit takes time in the square of the features.
MAX_TERMS = 1000
_MOST_CELLS = 1 << 22
_WORK_A_SECOND = 1e10
# Inputs are held within all but this share of their training values on each side, so that no
# wild one goes far.
_TAIL = 0.001
# Per row, on standardised features.
_PENALTIES = 10.0 ** np.arange(-6, 3.5, 0.5)


def linear_inputs(schema: Schema) -> list[int]:
    return [at for at, kind in enumerate(schema.feature_kinds) if kind in ("number", "boolean")]


def linear_defect(plan: Plan, rows: Subset) -> str | None:
    """What a linear term needs and would not have."""
    recipe, terms = plan.recipe, len(linear_inputs(plan.schema))
    is_squared = set(plan.losses) == {"squared_error"} and not callable(recipe.loss)
    needs = {
        "method gbdt and loss squared_error": recipe.method == "gbdt" and is_squared,
        "no monotone_constraints, which its slopes would not keep": not recipe.monotone_constraints,
        "all the rows in one process": rows.peers.is_alone,
        "no principal_components": not recipe.principal_components,
        f"from 1 to {MAX_TERMS:,} numeric features": 0 < terms <= MAX_TERMS,
    }
    return next((need for need, is_met in needs.items() if not is_met), None)


def seconds_for_gaps(schema: Schema, rows: Subset) -> float:
    """Roughly what `fit_ridge` takes for the further fits that targets with different gaps need."""
    sample, terms = _sample(schema, rows, 0), len(linear_inputs(schema))
    further_fits = sum(1 for _ in _by_gaps(sample)) - 1
    return further_fits * terms**2 * (len(sample) + 4 * terms) / _WORK_A_SECOND


@one_blas_thread()
def fit_ridge(schema: Schema, training: Subset, seed: int) -> tuple[Floats, Linear]:
    """The intercepts and the term. Each target is fitted to the rows that have it, with the
    penalty of least leave-one-out error."""
    inputs = np.array(linear_inputs(schema), np.int32)
    sample = _sample(schema, training, seed)
    cells = sample.cells(inputs.tolist())
    ranges = np.array([_range(column) for column in cells.T]).reshape(-1, 3)
    varies = ranges[:, 0] < ranges[:, 2]
    inputs, ranges, cells = inputs[varies], ranges[varies], cells[:, varies]
    row_weights = sample.weights()
    intercepts, scale = sample.centre_and_scale()
    if not len(inputs):
        return intercepts, Linear(
            inputs, ranges, np.zeros((0, len(scale))), np.zeros((2, len(scale)))
        )

    low, _, high = ranges.T
    cells = cells.clip(low, high)
    ranges[:, 1], spread = centre_and_scale(
        np.nan_to_num(cells), None, row_weights, np.isfinite(cells)
    )
    spread, scale = np.where(spread > 0, spread, np.inf), np.where(scale > 0, scale, 1)
    design = np.nan_to_num((cells - ranges[:, 1]) / spread)
    standard = (sample.targets() - intercepts) / scale
    slopes, has_gaps = np.zeros((len(inputs), len(scale))), sample.cell_weights() is not None
    for targets, rows, weights in _by_gaps(sample):
        # The design is centred on all rows, and a target's own may lie to one side.
        means = np.average(design[rows], 0, weights) if has_gaps else np.zeros(len(inputs))
        shares = np.ones(1) if weights is None else weights / weights.mean(dtype=np.float64)
        roots = np.sqrt(shares)[:, None]
        slopes[:, targets] = _best_slopes(
            (design[rows] - means) * roots, standard[rows].take(targets, axis=1) * roots
        )
        intercepts[targets] -= (means @ slopes[:, targets]).astype(np.float32) * scale[targets]
    fitted = design @ slopes
    # BLAS gives other last bits on other machines, which rounding nearly always hides.
    limits = np.array([fitted.min(axis=0), fitted.max(axis=0)], np.float32) * scale
    with np.errstate(over="ignore"):
        slopes = slopes.astype(np.float32) * scale / spread[:, None]
    slopes = np.ascontiguousarray(np.where(np.isfinite(slopes), slopes, 0))
    return intercepts, Linear(inputs, ranges, slopes, limits)


def _sample(schema: Schema, rows: Subset, seed: int) -> Subset:
    return rows.sample(_MOST_CELLS // max(len(linear_inputs(schema)), len(schema.targets)), seed)


def _by_gaps(rows: Subset) -> Iterator[tuple[list[int], Any, NDArray[Any] | None]]:
    """Targets that share a fit since they have the same gaps; their rows; and the weights."""
    cells = rows.cell_weights()
    if cells is None:
        yield list(range(rows.examples.targets.shape[1])), slice(None), rows.weights()
        return
    alike: dict[bytes, list[int]] = {}
    for target, column in enumerate(cells.T):
        alike.setdefault(column.tobytes(), []).append(target)
    weights = rows.total_weights()
    for targets in alike.values():
        if len(present := np.flatnonzero(weights[:, targets[0]])):
            yield targets, present, weights[present, targets[0]]


def _range(column: Floats) -> list[float]:
    finite = column[abs(column) < 1e300]
    if not len(finite):
        return [0.0] * 3
    # Even a small table loses its one most extreme value on each side.
    places = min(math.ceil(_TAIL * len(finite)), (len(finite) - 1) // 2)
    low, high = np.partition(finite, [places, -1 - places])[[places, -1 - places]]
    return [low, 0.0, high]


def _best_slopes(design: Floats, targets: Floats) -> Floats:
    rows = len(design)
    variances, axes = np.linalg.eigh(design.T @ design)
    rotated = design @ axes
    moments, squares = rotated.T @ targets, rotated**2
    best, lowest = np.zeros_like(moments), (targets**2).sum(axis=0) / (1 - 1 / max(rows, 2)) ** 2
    for penalty in _PENALTIES * rows:
        shrunk = 1 / (variances.clip(0) + penalty)
        slopes = moments * shrunk[:, None]
        unexplained = np.maximum(1 - 1 / rows - squares @ shrunk, 1e-9)[:, None]
        errors = (((targets - rotated @ slopes) / unexplained) ** 2).sum(axis=0)
        best[:, errors < lowest] = slopes[:, errors < lowest]
        lowest = np.minimum(lowest, errors)
    return np.asarray(axes @ best)
