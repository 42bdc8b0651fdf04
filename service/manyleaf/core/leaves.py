"""The vectors in some trees' leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import padded_rows, padded_width, pointer

# Adding one value of a sparse leaf takes about as long as this many of a dense one.
_SPARSE_COST = 8


@dataclass(frozen=True)
class DenseLeaves:
    # (leaves, padded_width(width)), as from padded_rows.
    padded: NDArray[np.float32]
    width: int

    @classmethod
    def copied_from(cls, values: NDArray[Any]) -> DenseLeaves:
        leaves = cls(padded_rows(*values.shape), values.shape[1])
        leaves.values[:] = values
        return leaves

    @property
    def values(self) -> NDArray[np.float32]:
        return self.padded[:, : self.width]

    def __len__(self) -> int:
        return len(self.padded)

    def between(self, start: int, stop: int) -> DenseLeaves:
        return DenseLeaves(self.padded[start:stop], self.width)

    def dense(self) -> DenseLeaves:
        return self

    def sparse(self) -> SparseLeaves:
        places = np.flatnonzero(self.padded != 0)
        stride = self.padded.shape[1]
        start = places.searchsorted(np.arange(len(self) + 1) * stride).astype(np.int32)
        columns = (places % stride).astype(np.uint16)
        return SparseLeaves(start, columns, self.padded.ravel()[places], self.width)

    def fields(self) -> dict[str, Any]:
        shape = len(self), padded_width(self.width)
        return {"values": pointer(self.padded, np.float32, shape), "value_count": self.padded.size}


@dataclass(frozen=True)
class SparseLeaves:
    """Leaf n has the entries from start[n] to before start[n + 1]."""

    start: NDArray[np.int32]
    columns: NDArray[np.uint16]
    values: NDArray[np.float32]
    width: int

    def __len__(self) -> int:
        return len(self.start) - 1

    def between(self, start: int, stop: int) -> SparseLeaves:
        own = slice(self.start[start], self.start[stop])
        starts = self.start[start : stop + 1] - own.start
        return SparseLeaves(starts, self.columns[own], self.values[own], self.width)

    def dense(self) -> DenseLeaves:
        leaves = DenseLeaves(padded_rows(len(self), self.width), self.width)
        leaves.padded[np.arange(len(self)).repeat(np.diff(self.start)), self.columns] = self.values
        return leaves

    def sparse(self) -> SparseLeaves:
        return self

    def fields(self) -> dict[str, Any]:
        return {
            "values": pointer(self.values, np.float32, self.columns.shape),
            "value_count": len(self.values),
            "leaf_start": pointer(self.start, np.int32, self.start.shape),
            "value_column": pointer(self.columns, np.uint16, self.columns.shape),
        }


type Leaves = DenseLeaves | SparseLeaves


def count_values(leaves: Leaves) -> int:
    return int(np.count_nonzero(leaves.values != 0))


def quickest(leaves: Leaves) -> Leaves:
    """The form that predicts sooner. Both give the same answers."""
    is_mostly_zero = (
        _SPARSE_COST * (count_values(leaves) + len(leaves)) < len(leaves) * leaves.width
    )
    return leaves.sparse() if is_mostly_zero else leaves.dense()
