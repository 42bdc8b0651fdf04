"""NumPy arrays in the forms that C reads."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.core.library import ffi, lib

type Floats = NDArray[np.float64]
# Ascending positions of rows in a matrix. None is all of them.
type Selection = NDArray[np.int64] | None
# Bytes that lie together: an array must be C-contiguous.
type Memory = bytes | bytearray | NDArray[Any]

FLOAT_TYPES = frozenset({np.dtype(np.float32), np.dtype(np.float64)})

_CACHE_LINE = 64
_MATRIX = ffi.typeof("ml_matrix *")
_C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.int8): "int8_t[]",
    np.dtype(np.uint8): "uint8_t[]",
    np.dtype(np.uint16): "uint16_t[]",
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


def matrix_struct(matrix: Any, selection: Selection = None) -> Any:
    """An ml_matrix over floats of any strides, or over a SciPy CSC matrix.

    The caller keeps both arguments alive.
    """
    if matrix.ndim != 2 or matrix.dtype not in FLOAT_TYPES:
        raise TypeError(f"C needs a 2-D float matrix, not {matrix.dtype} {matrix.shape}")
    rows, inputs = matrix.shape
    if selection is not None:
        if selection[0] < 0 or selection[-1] >= rows or (selection[1:] <= selection[:-1]).any():
            raise IndexError("the selected rows are outside the matrix, or not ascending")
        rows = len(selection)
    chosen = pointer(selection, np.int64, (rows,))
    shape = rows, inputs, matrix.dtype.itemsize == 8
    if not isinstance(matrix, np.ndarray):
        cells, *indices = _sparse_pointers(matrix)
        made = ffi.new(_MATRIX, (cells, *shape, 0, 0, chosen, *indices))
        if getattr(matrix, "absent_is_missing", False):
            made.absent_is_missing = True
        # The destructor's only job is to keep the converted arrays.
        return ffi.gc(made, lambda _: (cells, indices))
    # The buffer protocol is several times quicker, but takes no gaps.
    is_packed = matrix.flags.c_contiguous
    cells = ffi.from_buffer(matrix) if is_packed else ffi.cast("void *", matrix.ctypes.data)
    return ffi.new(_MATRIX, (cells, *shape, *matrix.strides, chosen))


def _sparse_pointers(matrix: Any) -> list[Any]:
    starts, stored = np.ascontiguousarray(matrix.indptr, np.int64), len(matrix.data)
    if matrix.format != "csc" or (np.diff(starts, prepend=0, append=stored) < 0).any():
        raise TypeError("C needs a sparse matrix in well-formed CSC format")
    return [
        pointer(np.ascontiguousarray(matrix.data), matrix.dtype, (stored,)),
        pointer(starts, np.int64, (matrix.shape[1] + 1,)),
        pointer(np.ascontiguousarray(matrix.indices, np.int32), np.int32, (stored,)),
    ]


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
