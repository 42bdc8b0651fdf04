"""The bytes of a model file: safetensors, one JSON document and a checksum of it all."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import safetensors.numpy
from numpy.typing import NDArray

from manyleaf.errors import ModelFileError

_KEY = "manyleaf"
_SIZE_BYTES = 8
# The document starts with the checksum, so that can be found before anything is parsed.
_MARKER = rb'"manyleaf":"{\"sha256\":\"'
_BLANK = "0" * 64


def pack(document: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    text = json.dumps({"sha256": _BLANK, **document}, separators=(",", ":"))
    # safetensors writes an array's memory as it lies, whatever its strides.
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    data = safetensors.numpy.save(tensors, {_KEY: text})
    head, _, tail = _around_checksum(data)
    return b"".join((head, _checksum(head, tail), tail))


def is_model_file(data: bytes) -> bool:
    """Whether it starts as one, however damaged the rest."""
    return _MARKER in data[:100]


def unpack(data: bytes) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    head, stored, tail = _around_checksum(data)
    if stored != _checksum(head, tail):
        raise ModelFileError("the checksum does not match, so the file is damaged or cut short")
    header_end = _SIZE_BYTES + int.from_bytes(data[:_SIZE_BYTES], "little")
    try:
        arrays = safetensors.numpy.load(data)
        # Unlike json, orjson refuses NaN and half a surrogate pair, which no answer could hold.
        header = orjson.loads(data[_SIZE_BYTES:header_end])
        document: dict[str, Any] = orjson.loads(header["__metadata__"][_KEY])
        del document["sha256"]
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise ModelFileError(f"the header cannot be read: {error!s:.200}") from None
    return document, arrays


def _around_checksum(data: bytes) -> tuple[memoryview, memoryview, memoryview]:
    found = data.find(_MARKER)
    if found < 0:
        raise ModelFileError("the manyleaf header is missing or damaged")
    start, view = found + len(_MARKER), memoryview(data)
    return view[:start], view[start : start + len(_BLANK)], view[start + len(_BLANK) :]


def _checksum(head: memoryview, tail: memoryview) -> bytes:
    digest = hashlib.sha256(head)
    digest.update(_BLANK.encode())
    digest.update(tail)
    return digest.hexdigest().encode()
