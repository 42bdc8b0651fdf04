"""Coarse histograms of a matrix's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection, matrix_struct, pointer
from manyleaf.core.library import lib

# For values. One more counts those that are missing.
BINS: int = lib.ML_PROFILE_BINS
# Fills the places of the edges that a column does not need.
NO_EDGE = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Histograms:
    # (columns, BINS - 1): a number's bins end at these. A category has the codes of its bins.
    edges: NDArray[np.float64]
    counts: NDArray[np.uint16]  # (columns, BINS + 1)


class Binner:
    def __init__(self, edges: NDArray[np.float64], is_category: NDArray[np.bool_]) -> None:
        self._shape = len(edges), BINS + 1
        self._edges = pointer(edges, np.float64, (len(edges), BINS - 1))
        self._is_category = pointer(is_category.astype(np.uint8), np.uint8, (len(edges),))

    def count(
        self, matrix: Any, rows: Selection, weight: float, counts: NDArray[np.float64]
    ) -> None:
        if matrix.shape[1] != self._shape[0]:
            raise TypeError(f"the edges are for {self._shape[0]} columns, not {matrix.shape[1]}")
        cells = pointer(counts, np.float64, self._shape)
        lib.ml_count_cells(
            matrix_struct(matrix, rows), self._edges, self._is_category, weight, cells
        )
