"""Features turned into bytes for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection, matrix_struct, pointer
from manyleaf.core.columns import MAX_SET_CATEGORIES, Columns
from manyleaf.core.library import check, ffi, lib


@dataclass(frozen=True)
class Edges:
    values: NDArray[np.float64]  # (columns, ML_MAX_EDGES), of which each row uses its count
    counts: NDArray[np.int32]

    def pointers(self, columns: int) -> tuple[Any, Any]:
        return (
            pointer(self.values, np.float64, (columns, lib.ML_MAX_EDGES)),
            pointer(self.counts, np.int32, (columns,)),
        )

    def part_codes(self, column: int, categories: int) -> None:
        """Gives each category of a column a bin of its own."""
        self.counts[column] = categories - 1
        self.values[column] = np.arange(MAX_SET_CATEGORIES - 1) + 0.5


def find_edges(
    matrix: Any, selection: Selection, columns: Columns, max_bins: int, threads: int
) -> Edges:
    edges = Edges(np.zeros((len(columns), lib.ML_MAX_EDGES)), np.zeros(len(columns), np.int32))
    status = lib.ml_find_edges(
        matrix_struct(matrix, selection),
        columns.as_struct(),
        max_bins,
        threads,
        *edges.pointers(len(columns)),
    )
    check(status, "binning")
    return edges


class Bins:
    def __init__(
        self, matrix: Any, selection: Selection, columns: Columns, edges: Edges, threads: int
    ) -> None:
        source, made = matrix_struct(matrix, selection), ffi.new("ml_bins **")
        self.rows: int = source.rows
        self.features = len(columns)
        status = lib.ml_bins_create(
            source, columns.as_struct(), *edges.pointers(self.features), threads, made
        )
        check(status, f"binning {self.rows:,} rows x {self.features:,} features")
        self.handle = ffi.gc(made[0], lib.ml_bins_free)
