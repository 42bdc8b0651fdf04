"""A caller's table as the body of a request."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from manyleaf.errors import InputError
from manyleaf.tables.output.npy import npy_bytes


@contextmanager
def body_of(table: Any, *, is_data_set: bool = False) -> Iterator[bytes | BinaryIO]:
    """A path's file, .npy for numbers, JSON for lists, and Arrow for a frame."""
    if isinstance(table, str | os.PathLike):
        with Path(table).open("rb") as stream:
            yield stream
    elif isinstance(table, bytes):
        yield table
    elif isinstance(table, np.ndarray) and table.dtype.kind in "fiub":
        if table.ndim != 2:
            raise InputError(f"the array has the shape {table.shape}; give it rows and columns")
        yield npy_bytes(
            np.ma.filled(table.astype(float), np.nan)
            if np.ma.is_masked(table)
            else np.asarray(table)
        )
    elif isinstance(table, list | tuple | np.ndarray):
        yield json_of(table if is_data_set else {"rows": table})
    else:
        yield _arrow(table)


def json_of(document: Any) -> bytes:
    """A date becomes its ISO text."""
    try:
        text = orjson.dumps(document, default=_plain, option=orjson.OPT_NON_STR_KEYS)
        # orjson would also turn an infinity into null, and so into a missing value.
        return json.dumps(document, default=_plain).encode() if b"null" in text else text
    except TypeError as error:
        raise InputError(f"the request cannot be sent as JSON: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat() if value == value else None
    raise TypeError(f"it holds a {type(value).__name__}")


def _arrow(frame: Any) -> bytes:
    import pyarrow as pa

    try:
        is_pandas = hasattr(frame, "iloc")
        table = pa.Table.from_pandas(frame, preserve_index=False) if is_pandas else pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        remedy = "give a frame with one type in each column, an array, rows or a path"
        raise InputError(f"the table cannot be sent as Arrow ({error}); {remedy}") from None
    with pa.ipc.new_stream(stream := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue()
