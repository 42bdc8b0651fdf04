"""Flattened trees. docs/model-format.md describes the arrays."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import aligned_in_place, padded_rows, padded_width, pointer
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
    """`first_node`, `values`, `sets` and the NODE_ARRAYS, read-only. Forest checks them."""

    def __init__(
        self, arrays: Mapping[str, NDArray[Any]], padded_values: NDArray[np.float32], width: int
    ) -> None:
        self.width = width
        self._padded_values = padded_values
        self.arrays = {**arrays, "values": padded_values[:, :width]}
        for array in self.arrays.values():
            array.flags.writeable = False

    @classmethod
    def copied_from(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        leaves, width = arrays["values"].shape
        values = padded_rows(leaves, width)
        values[:, :width] = arrays["values"]
        return cls(
            {name: arrays[name].copy() for name in ("first_node", "sets", *NODE_ARRAYS)},
            values,
            width,
        )

    def __len__(self) -> int:
        return len(self.arrays["first_node"]) - 1

    def as_struct(self) -> Any:
        """An ml_trees that lasts as long as this object."""
        nodes, leaves = len(self.arrays["left"]), len(self._padded_values)
        sets = self.arrays["sets"]
        fields = {
            "set_count": len(sets),
            "sets": pointer(sets, np.uint8, (len(sets), SET_BYTES)),
            "trees": len(self),
            "nodes": nodes,
            "leaves": leaves,
            "width": self.width,
            "first_node": pointer(self.arrays["first_node"], np.int32, (len(self) + 1,)),
            "values": pointer(self._padded_values, np.float32, (leaves, padded_width(self.width))),
        }
        for name, dtype in NODE_ARRAYS.items():
            fields[name] = pointer(self.arrays[name], dtype, (nodes,))
        return ffi.new("ml_trees *", fields)


class GrownTrees:
    """Collects a booster's trees, round by round."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._leaf_bytes = padded_width(width) * np.dtype(np.float32).itemsize
        self._first_node = [0]
        self._nodes = {name: bytearray() for name in NODE_ARRAYS}
        self._values = bytearray()
        self._sets: list[bytes] = []

    def append(self, tree: Any) -> None:
        nodes = tree.nodes
        self._first_node.append(self._first_node[-1] + nodes)
        for name, stored in self._nodes.items():
            stored += ffi.buffer(getattr(tree, name), nodes * _ITEM_BYTES[name])
        self._values += ffi.buffer(tree.values, tree.leaves * self._leaf_bytes)
        self._sets.append(ffi.buffer(tree.sets, tree.set_count * SET_BYTES)[:])

    def take(self, count: int) -> Trees:
        """The first `count` trees. The leaves, which can be gigabytes, are handed over in place,
        so this can be called only once."""
        nodes = self._first_node[count]
        arrays = {
            name: np.frombuffer(self._nodes[name], dtype, nodes)
            for name, dtype in NODE_ARRAYS.items()
        }
        arrays["first_node"] = np.array(self._first_node[: count + 1], np.int32)
        sets = np.frombuffer(b"".join(self._sets[:count]), np.uint8)
        arrays["sets"] = sets.reshape(-1, SET_BYTES)
        del self._values[(nodes + count) // 2 * self._leaf_bytes :]
        values = aligned_in_place(self._values).view(np.float32)
        return Trees(arrays, values.reshape(-1, padded_width(self._width)), self._width)
