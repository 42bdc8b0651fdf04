"""Predictions to response bodies. polars is imported only for the answers that need it."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from python_multipart.multipart import parse_options_header

from manyleaf.api.bulk_arrow import StreamWriter
from manyleaf.api.problems import Refusal
from manyleaf.store.loaded import Loaded
from manyleaf.tables.output.formats import Format
from manyleaf.tables.output.npy import npy_bytes

JSON = "application/json"
NPY = "application/x-npy"
TABLE_TYPES: dict[str, Format] = {
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/x-ndjson": "jsonl",
    "application/vnd.apache.arrow.stream": "arrow-stream",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.parquet": "parquet",
}
# orjson holds the GIL, so it gets no more than about a millisecond of values at a time.
VALUES_AT_ONCE = 32_768

type Headers = list[tuple[bytes, bytes]]
# The columns that a request carries through, as an Arrow stream. Empty if there are none.
Kept = bytes


class Encoder(NamedTuple):
    write: Callable[[Loaded, NDArray[np.float64], Kept], tuple[Headers, bytes]]
    # The most values that are quick enough to write on the event loop.
    inline_values: int = VALUES_AT_ONCE
    needs_polars: bool = False


def _json(loaded: Loaded, predictions: NDArray[np.float64], kept: Kept) -> tuple[Headers, bytes]:
    """Strict JSON, in which every number reads back as the same float64."""
    version, schema = loaded.version, loaded.predictor.schema
    headers = [(b"content-type", b"application/json")]
    answer: dict[str, Any] = {
        "model": version.model,
        "version": version.number,
        "outputs": schema.outputs,
    }
    if kept:
        from manyleaf.tables.output.writers import columns_json, table_from_stream

        answer["kept"] = orjson.Fragment(columns_json(table_from_stream(kept)))
    answer["predictions"] = (
        predictions if predictions.size <= VALUES_AT_ONCE else json_array(predictions)
    )
    if schema.task != "regression":
        answer["labels"] = json_array(predictions, schema.labels)
    return headers, _dumps(answer)


def json_array(
    rows: NDArray[np.float64], convert: Callable[[Any], Any] = np.asarray
) -> orjson.Fragment:
    if rows.size <= VALUES_AT_ONCE:
        return orjson.Fragment(_dumps(convert(rows)))
    step = max(VALUES_AT_ONCE * len(rows) // rows.size, 1)
    blocks = (convert(rows[start : start + step]) for start in range(0, len(rows), step))
    return orjson.Fragment(b"[%b]" % b",".join(_dumps(block)[1:-1] for block in blocks))


def _npy(loaded: Loaded, predictions: NDArray[np.float64], _: Kept) -> tuple[Headers, bytes]:
    return _file_headers(NPY, loaded), npy_bytes(predictions)


def _table(
    media_type: str, loaded: Loaded, predictions: NDArray[np.float64], kept: Kept
) -> tuple[Headers, bytes]:
    from manyleaf.tables.output.writers import table_bytes, table_from_stream

    schema, format_ = loaded.predictor.schema, TABLE_TYPES[media_type]
    if format_ == "arrow-stream" and schema.task == "regression" and not kept:
        return _file_headers(media_type, loaded), _arrow_writer(schema.outputs).write(predictions)
    frame = loaded.layout.frame(predictions, table_from_stream(kept) if kept else None)
    charset = "; charset=utf-8" if media_type.startswith("text/") else ""
    return _file_headers(media_type + charset, loaded), table_bytes(frame, format_)


@lru_cache(maxsize=64)
def _arrow_writer(outputs: tuple[str, ...]) -> StreamWriter:
    import polars as pl

    from manyleaf.tables.output.writers import table_bytes

    example = pl.DataFrame({name: [0.0] for name in outputs})
    return StreamWriter(table_bytes(example, "arrow-stream"))


def _file_headers(media_type: str, loaded: Loaded) -> Headers:
    return [
        (b"content-type", media_type.encode()),
        (b"manyleaf-model", loaded.version.model.encode()),
        (b"manyleaf-version", b"%d" % loaded.version.number),
    ]


_ENCODERS = {JSON: Encoder(_json), NPY: Encoder(_npy)} | {
    media_type: Encoder(
        partial(_table, media_type), VALUES_AT_ONCE if format_ == "arrow-stream" else -1, True
    )
    for media_type, format_ in TABLE_TYPES.items()
}
_OTHER_NAMES = {
    "": JSON,
    "*/*": JSON,
    "application/*": JSON,
    "text/*": "text/csv",
    "application/octet-stream": NPY,
    "application/jsonl": "application/x-ndjson",
    "application/x-parquet": "application/vnd.apache.parquet",
}


def encoder_for(accept: bytes, *, keeps: bool) -> Encoder:
    """The client's first choice among the formats we write; a named type beats a wildcard."""
    offers = []
    for entry in accept.lower().split(b","):
        written, options = parse_options_header(entry.strip())
        name = written.decode("latin-1")
        # Weights are 0 or 1 and up to three decimals, so they sort as text.
        weight = options.get(b"q", b"1").rstrip(b"0.")
        if weight and (media_type := _OTHER_NAMES.get(name, name)) in _ENCODERS:
            offers.append((weight, "*" not in name, media_type))
    if not offers:
        raise Refusal(406, f"accept one of {', '.join(_ENCODERS)}")
    media_type = max(offers, key=lambda offer: offer[:2])[2]
    if keeps and media_type == NPY:
        raise Refusal(
            406, "a .npy answer holds only predictions; drop keep, or accept another type"
        )
    encoder = _ENCODERS[media_type]
    return encoder._replace(inline_values=-1, needs_polars=True) if keeps else encoder


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
