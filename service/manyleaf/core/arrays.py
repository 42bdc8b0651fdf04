"""NumPy arrays in the forms that C reads."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.core.library import ffi, lib

# Positions of rows in a matrix. None is all of them.
Selection = NDArray[np.int64] | None

FLOAT_TYPES = frozenset({np.dtype(np.float32), np.dtype(np.float64)})

_CACHE_LINE = 64
_MATRIX = ffi.typeof("ml_matrix *")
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


def matrix_struct(matrix: NDArray[Any], selection: Selection = None) -> Any:
    """An ml_matrix over floats of any strides. The caller keeps both arrays alive."""
    if matrix.ndim != 2 or matrix.dtype not in FLOAT_TYPES:
        raise TypeError(f"C needs a 2-D float matrix, not {matrix.dtype} {matrix.shape}")
    rows, columns = matrix.shape
    if selection is not None:
        if selection.min() < 0 or selection.max() >= rows:
            raise IndexError("a selected row is outside the matrix")
        rows = len(selection)
    # The buffer protocol is several times quicker, but takes no gaps.
    is_packed = matrix.flags.c_contiguous
    cells = ffi.from_buffer(matrix) if is_packed else ffi.cast("void *", matrix.ctypes.data)
    chosen = pointer(selection, np.int64, (rows,))
    fields = cells, rows, columns, matrix.itemsize == 8, *matrix.strides, chosen
    return ffi.new(_MATRIX, fields)


def padded_width(outputs: int) -> int:
    return int(lib.ml_padded_width(outputs))


def padded_rows(rows: int, outputs: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros, as wide as the kernels read and aligned so that no vector straddles a cache line."""
    width = padded_width(outputs)
    size = rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return _from_cache_line(memory, size).view(dtype).reshape(rows, width)


def aligned_in_place(data: bytearray) -> NDArray[np.uint8]:
    """The same bytes, moved up to the next cache line within their own buffer."""
    size = len(data)
    data += bytes(_CACHE_LINE)
    memory = np.frombuffer(data, np.uint8)
    aligned = _from_cache_line(memory, size)
    ffi.memmove(aligned, memory, size)
    return aligned


def _from_cache_line(memory: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size]
