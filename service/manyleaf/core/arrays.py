"""NumPy arrays in the forms that C reads."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.core.library import ffi, lib

_CACHE_LINE = 64
_C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.uint8): "uint8_t[]",
    np.dtype(np.int32): "int32_t[]",
    np.dtype(np.int64): "int64_t[]",
    np.dtype(np.float32): "float[]",
    np.dtype(np.float64): "double[]",
}


def pointer(array: NDArray[Any] | None, dtype: DTypeLike, shape: tuple[int, ...]) -> Any:
    """A pointer that keeps `array` alive. Anything but the stated layout is the caller's bug."""
    if array is None:
        return ffi.NULL
    if array.dtype != dtype or array.shape != shape or not array.flags.aligned:
        raise TypeError(f"C needs {np.dtype(dtype)} {shape}, not {array.dtype} {array.shape}")
    return ffi.from_buffer(_C_TYPES[array.dtype], array)


def cells_of(matrix: NDArray[Any]) -> tuple[NDArray[Any], Any]:
    """A float matrix of any strides, and its address. The address does not keep it alive."""
    if matrix.ndim != 2 or matrix.dtype not in (np.float32, np.float64):
        raise TypeError(f"C needs a 2-D float matrix, not {matrix.dtype} {matrix.shape}")
    if not matrix.flags.aligned:
        matrix = matrix.copy()
    return matrix, ffi.cast("void *", matrix.ctypes.data)


def padded_width(outputs: int) -> int:
    return int(lib.ml_padded_width(outputs))


def padded_rows(rows: int, outputs: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros, as wide as the kernels read and aligned so that no vector straddles a cache line."""
    width = padded_width(outputs)
    size = rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(rows, width)
