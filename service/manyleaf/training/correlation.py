"""How the targets go with each other, and with features that may have been made from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.blas import one_blas_thread
from manyleaf.tables.messages import show
from manyleaf.training.plan import Plan
from manyleaf.training.ridge import linear_inputs
from manyleaf.training.subsets import Subset

_MOST_TARGETS = 32
_MOST_FEATURES = 2000
_ROWS, _ROWS_FOR_COPIES = 4000, 500
_ALMOST_EQUAL = 0.995
# With fewer rows, a high correlation may be chance.
_FEWEST_ROWS = 30
_MOST_FINDINGS = 5


def correlations(plan: Plan, rows: Subset) -> list[list[float]]:
    is_small = 1 < len(plan.schema.targets) <= _MOST_TARGETS
    if plan.schema.task == "multiclass" or not (is_small and rows.peers.is_alone):
        return []
    targets = _targets(rows.sample(_ROWS, 0))
    found: list[list[float]] = _pearson(targets, targets).round(3).tolist()
    return found


def near_copies(plan: Plan, rows: Subset) -> Iterator[str]:
    schema, inputs = plan.schema, linear_inputs(plan.schema)
    is_small = len(schema.targets) <= _MOST_TARGETS and 0 < len(inputs) <= _MOST_FEATURES
    if schema.task == "multiclass" or not is_small or len(rows) < _FEWEST_ROWS:
        return
    sample = rows.sample(_ROWS_FOR_COPIES, 0)
    found = _pearson(sample.cells(inputs), _targets(sample), _FEWEST_ROWS)
    for feature, target in np.argwhere(abs(found) >= _ALMOST_EQUAL)[:_MOST_FINDINGS]:
        yield (
            f"feature {show(schema.feature_names[inputs[feature]])} almost equals target "
            f"{show(schema.target_names[target])} (correlation {found[feature, target]:.3f}); "
            "ignore it unless it is known in time"
        )


def _targets(rows: Subset) -> NDArray[np.float64]:
    known = rows.known()
    return np.where(True if known is None else known, rows.targets().astype(np.float64), np.nan)


@one_blas_thread()
def _pearson(first: NDArray[Any], second: NDArray[Any], fewest: int = 2) -> NDArray[np.float64]:
    """Between columns, over the rows that have both; 0 for a constant."""
    (x, has_x), (y, has_y) = _within_one(first), _within_one(second)
    sizes, x_sums, y_sums = has_x.T @ has_y, x.T @ has_y, has_x.T @ y
    spreads = (sizes * (x.T**2 @ has_y) - x_sums**2).clip(0) * (
        sizes * (has_x.T @ y**2) - y_sums**2
    ).clip(0)
    spreads = np.where((spreads > 1e-12) & (sizes >= fewest), np.sqrt(spreads), np.inf)
    return np.asarray(((sizes * (x.T @ y) - x_sums * y_sums) / spreads).clip(-1, 1))


def _within_one(cells: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Scaled so that no offset swamps a sum and no square overflows; and what is known."""
    known = np.isfinite(cells)
    halves = np.where(known, cells / 2, 0)
    moved = (halves - halves[known.argmax(axis=0), range(cells.shape[1])]) * known
    return moved / np.maximum(abs(moved).max(axis=0), np.finfo(np.float64).tiny), known * 1.0
