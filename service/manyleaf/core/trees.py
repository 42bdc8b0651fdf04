"""Flattened trees. docs/model-format.md describes the arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Memory, aligned_in_place, padded_width, pointer
from manyleaf.core.columns import SET_KINDS, Columns
from manyleaf.core.leaves import DenseLeaves
from manyleaf.core.library import ffi, lib

NODE_ARRAYS: dict[str, type[np.generic]] = {
    "left": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.uint8,
    "gain": np.float32,
    "cover": np.float32,
}
SET_BYTES: int = lib.ML_SET_BYTES
_ITEM_BYTES = {name: np.dtype(dtype).itemsize for name, dtype in NODE_ARRAYS.items()}


class Trees:
    """`first_node`, `sets` and the NODE_ARRAYS, read-only. Forest checks their indices."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays = dict(arrays)
        for array in self.arrays.values():
            array.flags.writeable = False

    @classmethod
    def joined(cls, runs: Sequence[Self]) -> Self:
        if len(runs) == 1:
            return runs[0]
        names = "sets", *NODE_ARRAYS
        arrays = {name: np.concatenate([run.arrays[name] for run in runs]) for name in names}
        sizes = [np.zeros(1, np.int32), *(np.diff(run.arrays["first_node"]) for run in runs)]
        return cls(arrays | {"first_node": np.concatenate(sizes).cumsum(dtype=np.int32)})

    def __len__(self) -> int:
        return len(self.arrays["first_node"]) - 1

    def first_leaves(self) -> NDArray[np.int64]:
        """Where each tree's leaves start, and where the last one's end."""
        # Every tree has one more leaf than it has splits.
        return np.asarray((self.arrays["first_node"] + np.arange(len(self) + 1)) // 2)

    def cut(self, bounds: Sequence[int], columns: Columns) -> list[Trees]:
        """The trees between each two adjacent bounds."""
        first_node = self.arrays["first_node"]
        set_nodes = np.append(columns.is_kind(*SET_KINDS), False)[self.arrays["feature"]].nonzero()
        first_set = set_nodes[0].searchsorted(first_node[list(bounds)])
        runs = []
        for index in range(len(bounds) - 1):
            own = first_node[bounds[index] : bounds[index + 1] + 1]
            arrays = {name: self.arrays[name][own[0] : own[-1]] for name in NODE_ARRAYS}
            arrays["sets"] = self.arrays["sets"][first_set[index] : first_set[index + 1]]
            runs.append(Trees(arrays | {"first_node": own - own[0]}))
        return runs

    def renumbered(self, columns: NDArray[np.integer[Any]]) -> Trees:
        """The same trees, with each column at the place that `columns` gives it."""
        feature = np.append(columns, -1).astype(np.int32)[self.arrays["feature"]]
        return Trees(self.arrays | {"feature": feature})

    def as_struct(self) -> Any:
        """An ml_trees that lasts as long as this object."""
        nodes, sets = len(self.arrays["left"]), self.arrays["sets"]
        fields = {
            "trees": len(self),
            "nodes": nodes,
            "set_count": len(sets),
            "sets": pointer(sets, np.uint8, (len(sets), SET_BYTES)),
            "first_node": pointer(self.arrays["first_node"], np.int32, (len(self) + 1,)),
        }
        for name, dtype in NODE_ARRAYS.items():
            fields[name] = pointer(self.arrays[name], dtype, (nodes,))
        return ffi.new("ml_trees *", fields)


class GrownTrees:
    """Collects a booster's trees, round by round."""

    def __init__(self, width: int) -> None:
        self._width, self._stride = width, padded_width(width)
        self._leaf_bytes = self._stride * np.dtype(np.float32).itemsize
        self._first_node = [0]
        self._nodes = {name: bytearray() for name in NODE_ARRAYS}
        self._values = bytearray()
        self._first_set, self._sets = [0], bytearray()

    def __len__(self) -> int:
        return len(self._first_node) - 1

    def append(self, tree: Any, values: Any) -> None:
        nodes = tree.nodes
        self._first_node.append(self._first_node[-1] + nodes)
        for name, stored in self._nodes.items():
            stored += ffi.buffer(getattr(tree, name), nodes * _ITEM_BYTES[name])
        self._values += ffi.buffer(values, (nodes + 1) // 2 * self._leaf_bytes)
        self._first_set.append(self._first_set[-1] + tree.set_count)
        self._sets += ffi.buffer(tree.sets, tree.set_count * SET_BYTES)

    def saved(self) -> list[Memory]:
        return [np.array([self._first_node, self._first_set], np.int64), *self._buffers()]

    def restore(self, saved: Iterator[memoryview]) -> None:
        firsts = np.frombuffer(next(saved), np.int64).reshape(2, -1)
        self._first_node, self._first_set = firsts.tolist()
        for buffer in self._buffers():
            buffer += next(saved)

    def _buffers(self) -> list[bytearray]:
        return [*self._nodes.values(), self._values, self._sets]

    def newest_values(self) -> NDArray[np.float32]:
        """A view of the last tree's leaves, which must be dropped before the next is added."""
        start = (self._first_node[-2] + len(self) - 1) // 2 * self._leaf_bytes
        values = np.frombuffer(self._values, np.float32, offset=start)
        return values.reshape(-1, self._stride)[:, : self._width]

    def take(self, count: int) -> tuple[Trees, DenseLeaves]:
        """The first `count` trees. The leaves, which can be gigabytes, are handed over in place,
        so this can be called only once."""
        nodes = self._first_node[count]
        arrays = {
            name: np.frombuffer(self._nodes[name], dtype, nodes)
            for name, dtype in NODE_ARRAYS.items()
        }
        arrays["first_node"] = np.array(self._first_node[: count + 1], np.int32)
        sets = np.frombuffer(self._sets, np.uint8, self._first_set[count] * SET_BYTES)
        arrays["sets"] = sets.reshape(-1, SET_BYTES)
        del self._values[(nodes + count) // 2 * self._leaf_bytes :]
        values = aligned_in_place(self._values).view(np.float32)
        return Trees(arrays), DenseLeaves(values.reshape(-1, self._stride), self._width)
