"""Features turned into bytes for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import cells_of, pointer
from manyleaf.core.library import check, ffi, lib

# Positions of rows in a matrix. None is all of them.
Selection = NDArray[np.int64] | None


@dataclass(frozen=True)
class Edges:
    values: NDArray[np.float64]  # (features, ML_MAX_EDGES), of which each row uses its count
    counts: NDArray[np.int32]

    def pointers(self, features: int) -> tuple[Any, Any]:
        return (
            pointer(self.values, np.float64, (features, lib.ML_MAX_EDGES)),
            pointer(self.counts, np.int32, (features,)),
        )


class _Matrix:
    """An ml_matrix, with the arrays that it points into."""

    def __init__(self, matrix: NDArray[Any], selection: Selection) -> None:
        matrix, cells = cells_of(matrix)
        rows, features = matrix.shape
        if selection is not None:
            if selection.min() < 0 or selection.max() >= rows:
                raise IndexError("a selected row is outside the matrix")
            rows = len(selection)
        chosen = pointer(selection, np.int64, (rows,))
        self._borrowed = matrix, chosen
        self.struct = ffi.new(
            "ml_matrix *", (cells, rows, features, matrix.itemsize == 8, *matrix.strides, chosen)
        )


def find_edges(matrix: NDArray[Any], selection: Selection, max_bins: int, threads: int) -> Edges:
    source, features = _Matrix(matrix, selection), matrix.shape[1]
    edges = Edges(np.zeros((features, lib.ML_MAX_EDGES)), np.zeros(features, np.int32))
    check(lib.ml_find_edges(source.struct, max_bins, threads, *edges.pointers(features)), "binning")
    return edges


class Bins:
    def __init__(
        self, matrix: NDArray[Any], selection: Selection, edges: Edges, threads: int
    ) -> None:
        source, made = _Matrix(matrix, selection), ffi.new("ml_bins **")
        self.rows: int = source.struct.rows
        self.features: int = source.struct.columns
        status = lib.ml_bins_create(source.struct, *edges.pointers(self.features), threads, made)
        check(status, "binning")
        self.handle = ffi.gc(made[0], lib.ml_bins_free)
