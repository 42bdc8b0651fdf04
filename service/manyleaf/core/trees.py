"""Flattened trees. docs/model-format.md describes the arrays."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import padded_rows, padded_width, pointer
from manyleaf.core.library import ffi

NODE_ARRAYS: dict[str, type[np.generic]] = {
    "left": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.uint8,
    "gain": np.float32,
    "cover": np.float32,
}
TREE_ARRAYS: dict[str, type[np.generic]] = {
    "first_node": np.int32,
    **NODE_ARRAYS,
    "values": np.float32,
}


class Trees:
    """Read-only copies of the TREE_ARRAYS, by name. Their indices are checked by Forest."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        leaves, self.width = arrays["values"].shape
        self._padded_values = padded_rows(leaves, self.width)
        self._padded_values[:, : self.width] = arrays["values"]
        self.arrays = {name: arrays[name].copy() for name in ("first_node", *NODE_ARRAYS)}
        self.arrays["values"] = self._padded_values[:, : self.width]
        for array in self.arrays.values():
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.arrays["first_node"]) - 1

    @classmethod
    def from_struct(cls, struct: Any, count: int) -> Self:
        """The first `count` trees of an ml_trees."""

        def view(name: str, size: int) -> NDArray[Any]:
            dtype = np.dtype(TREE_ARRAYS[name])
            return np.frombuffer(ffi.buffer(getattr(struct, name), size * dtype.itemsize), dtype)

        nodes = struct.first_node[count]
        leaves, stride = (nodes + count) // 2, padded_width(struct.width)
        arrays = {name: view(name, nodes) for name in NODE_ARRAYS}
        arrays["first_node"] = view("first_node", count + 1)
        arrays["values"] = view("values", leaves * stride).reshape(-1, stride)[:, : struct.width]
        return cls(arrays)

    def as_struct(self) -> Any:
        """An ml_trees that lasts as long as this object."""
        nodes, leaves = len(self.arrays["left"]), len(self._padded_values)
        fields = {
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
