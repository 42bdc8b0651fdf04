"""Features turned into bytes for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection, matrix_struct, pointer
from manyleaf.core.library import check, ffi, lib


@dataclass(frozen=True)
class Edges:
    values: NDArray[np.float64]  # (features, ML_MAX_EDGES), of which each row uses its count
    counts: NDArray[np.int32]

    def pointers(self, features: int) -> tuple[Any, Any]:
        return (
            pointer(self.values, np.float64, (features, lib.ML_MAX_EDGES)),
            pointer(self.counts, np.int32, (features,)),
        )


def find_edges(matrix: NDArray[Any], selection: Selection, max_bins: int, threads: int) -> Edges:
    source, features = matrix_struct(matrix, selection), matrix.shape[1]
    edges = Edges(np.zeros((features, lib.ML_MAX_EDGES)), np.zeros(features, np.int32))
    check(lib.ml_find_edges(source, max_bins, threads, *edges.pointers(features)), "binning")
    return edges


class Bins:
    def __init__(
        self, matrix: NDArray[Any], selection: Selection, edges: Edges, threads: int
    ) -> None:
        source, made = matrix_struct(matrix, selection), ffi.new("ml_bins **")
        self.rows: int = source.rows
        self.features: int = source.columns
        status = lib.ml_bins_create(source, *edges.pointers(self.features), threads, made)
        check(status, "binning")
        self.handle = ffi.gc(made[0], lib.ml_bins_free)
