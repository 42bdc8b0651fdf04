"""Lets pyarrow parse JSON objects whose keys each keep one plain type, which is most of the speed.

It refuses a repeated or unknown key, another type and nesting. Such a block is left to Python.
"""

import re
from collections.abc import Sequence
from itertools import chain, repeat
from types import NoneType
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.json
from pydantic_core import from_json

from manyleaf.tables.sources.plain_numbers import is_vast
from manyleaf.tables.sources.records import count_bytes
from manyleaf.tables.sources.source import is_nearly_empty

_TYPES = {
    frozenset[type](): pa.null(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({str}): pa.string(),
}
# Absent keys take room and time too, so a flood of nearly empty objects is not read here.
_CELLS_PER_BYTE = 4
_SAMPLE_BYTES = 1 << 19
_LONG_WHOLE = re.compile(rb":\s*+-?[0-9]{16,}+(?![.eE])").search
_BETWEEN_OBJECTS = re.compile(rb"}[ \t\r\n]*,[ \t\r\n]*{")


class FlatLines:
    def __init__(
        self, rows: Sequence[dict[str, Any]], keys: Sequence[str], *, spans_lines: bool = False
    ) -> None:
        """Expects the types that these rows have."""
        found = (frozenset(map(type, map(dict.get, rows, repeat(key)))) for key in keys)
        is_sparse = is_nearly_empty(len(rows), len(keys), sum(map(len, rows)))
        types = [] if is_sparse else [_TYPES.get(these - {NoneType}) for these in found]
        self._width = len(keys)
        self._options = None
        if types and None not in types:
            self._options = pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(zip(keys, types, strict=True)),
                unexpected_field_behavior="error",
                newlines_in_values=spans_lines,
            )

    def read(self, block: bytes) -> pl.DataFrame | None:
        """The block's rows, with columns named by the keys' positions."""
        cells = count_bytes(block, "{") * self._width
        if self._options is None or cells > _CELLS_PER_BYTE * len(block):
            return None
        try:
            table = pyarrow.json.read_json(pa.BufferReader(block), parse_options=self._options)
        except pa.ArrowException:
            return None
        frame = pl.DataFrame(table.rename_columns(list(map(str, range(self._width)))))
        # pyarrow rounds a long whole number among fractions.
        is_rounded = any(is_vast(column) for column in frame if column.dtype.is_float())
        return None if is_rounded and _LONG_WHOLE(block) else frame


def read_flat_array(text: bytes) -> tuple[list[str], pl.DataFrame] | None:
    """The keys and rows of a document that is an array of such objects."""
    text = text.strip(b" \t\r\n")
    try:
        rows = from_json(text[:_SAMPLE_BYTES], allow_partial=True)
    except ValueError:
        return None
    if type(rows) is not list or set(map(type, rows)) != {dict} or not text.endswith(b"]"):
        return None
    keys = list(dict.fromkeys(chain.from_iterable(rows[:-1])))
    if len(keys) * len(rows) > _CELLS_PER_BYTE * _SAMPLE_BYTES:
        return None
    # Within a string, the line break is one that pyarrow refuses.
    lines, commas = _BETWEEN_OBJECTS.subn(b"}\n{", memoryview(text)[1:-1])
    frame = FlatLines(rows[:-1], keys, spans_lines=b"\n" in text).read(lines)
    return (keys, frame) if frame is not None and len(frame) == commas + 1 else None
