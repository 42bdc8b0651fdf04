"""Predictions as a float64 .npy array of rows x outputs."""

import io
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray


def npy_bytes(array: NDArray[Any]) -> bytes:
    # write_array would copy the numbers twice.
    array = np.ascontiguousarray(array)
    return b"".join([_header(array.dtype, array.shape), array.data])


def write_npy(blocks: Iterable[NDArray[np.float64]], width: int, stream: BinaryIO) -> None:
    """The stream must seek. NumPy pads the header, so that the row count can be set last."""
    dtype, rows = np.dtype(np.float64), 0
    stream.write(_header(dtype, (0, width)))
    for block in blocks:
        stream.write(np.ascontiguousarray(block, dtype).data)
        rows += len(block)
    stream.seek(0)
    stream.write(_header(dtype, (rows, width)))


def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    stream = io.BytesIO()
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(stream, fields)
    return stream.getvalue()
