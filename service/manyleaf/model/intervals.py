"""Prediction intervals by split conformal prediction: an answer, give or take a held-out error."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import OutputMap
from manyleaf.errors import InputError
from manyleaf.tables.limits import MAX_OUTPUTS
from manyleaf.tables.messages import show
from manyleaf.tables.schema import Schema, first_repeated

# A model stores a margin for each of these. Any other coverage is rounded up.
COVERAGES = np.r_[np.arange(50, 100) / 100, 0.995, 0.999]
_TOO_FEW_ROWS = -1.0


def margins_of(errors: Floats, known: NDArray[np.bool_] | None) -> Floats:
    """(coverages, outputs), from held-out errors."""
    sizes = np.sort(abs(errors) if known is None else np.where(known, abs(errors), np.inf), axis=0)
    counts = np.full(errors.shape[1], len(errors)) if known is None else known.sum(axis=0)
    ranks = np.ceil(np.outer(COVERAGES, counts + 1) - 1e-9).astype(np.intp)
    found = np.take_along_axis(sizes, np.minimum(ranks, len(errors)) - 1, axis=0)
    return np.where((ranks <= counts) & np.isfinite(found), found, _TOO_FEW_ROWS)


def level_of(coverage: float) -> int:
    if not isinstance(coverage, float | np.floating) or not 0.5 <= coverage <= COVERAGES[-1]:
        raise InputError(f"coverage is {coverage!r}; give a share from 0.5 to {COVERAGES[-1]}")
    return int(COVERAGES.searchsorted(coverage - 1e-9))


class Intervals:
    """Predicts like a model whose outputs are the answers, then lower ends, then upper ends."""

    def __init__(
        self,
        predict: Callable[[Any, int | None], Floats],
        schema: Schema,
        output_map: OutputMap,
        margins: Floats | None,
        coverage: float,
    ) -> None:
        if margins is None:
            raise InputError(
                "coverage needs a model that predicts one number for each target, and that had "
                "held-out rows; train it with early_stopping, cv_folds or a validation set"
            )
        self._predict, self._bounds = predict, output_map.bounds
        self._margins = margins[level_of(coverage)]
        if (self._margins < 0).any():
            name = schema.outputs[self._margins.argmin()]
            raise InputError(
                f"too few held-out rows had {show(name)} for coverage {coverage}; ask for less"
            )
        names = tuple(f"{name}{end}" for end in ("", "_lower", "_upper") for name in schema.outputs)
        if len(names) > MAX_OUTPUTS or first_repeated(names):
            raise InputError(f"coverage would give over {MAX_OUTPUTS:,} outputs, or one name twice")
        self.schema = schema.with_outputs(names)

    def predict_encoded(self, matrix: Any, n_jobs: int | None = None) -> Floats:
        answers, largest = self._predict(matrix, n_jobs), np.finfo(np.float64).max
        low, high = (-largest, largest) if self._bounds is None else self._bounds
        with np.errstate(over="ignore"):
            ends = answers - self._margins, answers + self._margins
        return np.hstack([answers, *(end.clip(low, high) for end in ends)])
