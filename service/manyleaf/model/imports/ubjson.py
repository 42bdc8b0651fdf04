"""The part of Universal Binary JSON that XGBoost writes.

The libraries for it are either unmaintained, or read its arrays in the wrong byte order.
"""

import io
import struct
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(name)
    for marker, name in zip("iUIlLdD", ("i1", "u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True)
}
_SCALARS = {
    marker: struct.Struct(f">{code}") for marker, code in zip(_NUMBERS, "bBhiqfd", strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(data: bytes) -> Any:
    stream = io.BytesIO(data)

    def take(size: int) -> bytes:
        if not 0 <= size <= len(data) or len(found := stream.read(size)) < size:
            raise ValueError("it ends too soon")
        return found

    def value(marker: bytes) -> Any:
        if number := _SCALARS.get(marker):
            return number.unpack(take(number.size))[0]
        if marker == b"S":
            return take(value(take(1))).decode()
        if marker == b"{":
            keys = iter(lambda: take(1), b"}")
            return {take(value(own)).decode(): value(take(1)) for own in keys}
        if marker != b"[":
            return _CONSTANTS[marker]
        if (marker := take(1)) == b"$":
            dtype, _ = _NUMBERS[take(1)], take(1)
            return np.frombuffer(take(value(take(1)) * dtype.itemsize), dtype)
        return [value(take(1)) for _ in range(value(take(1)))]

    return value(take(1))
