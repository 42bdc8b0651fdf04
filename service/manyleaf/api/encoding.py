"""Predictions to response bodies."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray
from python_multipart.multipart import parse_options_header

from manyleaf.api.problems import Refusal
from manyleaf.store.catalog import Loaded

JSON = b"application/json"
NPY = b"application/x-npy"
# orjson holds the GIL, so it gets no more than about a millisecond of values at a time.
VALUES_AT_ONCE = 32_768

Headers = list[tuple[bytes, bytes]]
Encoder = Callable[[Loaded, NDArray[np.float64]], tuple[Headers, bytes]]


def encode_json(loaded: Loaded, predictions: NDArray[np.float64]) -> tuple[Headers, bytes]:
    """Strict JSON, in which every number reads back as the same float64."""
    version, schema = loaded.version, loaded.model.schema
    answer = {"model": version.model, "version": version.number, "outputs": schema.outputs}
    classifier = schema.task != "regression"
    if predictions.size <= VALUES_AT_ONCE:
        answer["predictions"] = predictions
        if classifier:
            answer["labels"] = schema.labels(predictions)
        return [(b"content-type", JSON)], _dumps(answer)
    step = max(VALUES_AT_ONCE // predictions.shape[1], 1)
    blocks = [predictions[start : start + step] for start in range(0, len(predictions), step)]
    parts = [_dumps(answer)[:-1], b',"predictions":[']
    parts.append(b",".join(_dumps(block)[1:-1] for block in blocks))
    if classifier:
        parts += b'],"labels":[', b",".join(_dumps(schema.labels(block))[1:-1] for block in blocks)
    return [(b"content-type", JSON)], b"".join([*parts, b"]}"])


def encode_npy(loaded: Loaded, predictions: NDArray[np.float64]) -> tuple[Headers, bytes]:
    headers = [
        (b"content-type", NPY),
        (b"manyleaf-model", loaded.version.model.encode()),
        (b"manyleaf-version", b"%d" % loaded.version.number),
    ]
    return headers, write_npy(predictions)


def write_npy(array: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    # write_array would copy the numbers twice.
    array = np.ascontiguousarray(array)
    npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
    return b"".join([stream.getvalue(), array.data])


_ENCODERS: dict[bytes, Encoder] = {
    JSON: encode_json,
    NPY: encode_npy,
    b"application/octet-stream": encode_npy,
    b"application/*": encode_json,
    b"*/*": encode_json,
    b"": encode_json,
}


def encoder_for(accept: bytes) -> Encoder:
    """The client's first choice among the formats we write; a named type beats a wildcard."""
    offers = []
    for entry in accept.lower().split(b","):
        media_type, options = parse_options_header(entry.strip())
        # Weights are 0 or 1 and up to three decimals, so they sort as text.
        weight = options.get(b"q", b"1").rstrip(b"0.")
        if weight and media_type in _ENCODERS:
            offers.append((weight, b"*" not in media_type, media_type))
    if not offers:
        raise Refusal(406, "accept application/json or application/x-npy")
    return _ENCODERS[max(offers, key=lambda offer: offer[:2])[2]]


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
