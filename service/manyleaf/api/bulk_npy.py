"""Views a .npy body of plain numbers as a matrix. Any other is left to the general reader."""

import io
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

NPY_START = npy.MAGIC_PREFIX
# NumPy reads none that is longer.
_LONGEST_HEADER = 10_012


def parse_npy(body: bytes) -> NDArray[Any] | None:
    """np.load would copy the body, after allocating what its header claims."""
    try:
        # The header ends at the first newline after its magic and length.
        header = body[: body.index(b"\n", 12, _LONGEST_HEADER) + 1]
        shape, fortran_order, dtype, start = _header(header)
    # NumPy parses the header as a Python literal, which can fail in many ways.
    except Exception:
        return None
    if dtype.kind not in "fiub" or len(shape) != 2 or min(shape) < 0 or max(shape) > 2**31:
        return None
    if math.prod(shape) * dtype.itemsize != len(body) - start:
        return None
    flat = np.frombuffer(body, dtype, offset=start)
    return flat.reshape(tuple(map(int, shape)), order="F" if fortran_order else "C")


@lru_cache(maxsize=64)
def _header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The shape, whether it is in Fortran order, the type, and where the data starts."""
    stream = io.BytesIO(header)
    version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if version_1 else npy.read_array_header_2_0
    return *read_header(stream), stream.tell()
