"""Lets pyarrow parse JSON Lines whose keys each keep one plain type, which is most of the speed.

It refuses a repeated or unknown key, another type and nesting. Such a block is left to Python.
"""

from collections.abc import Sequence
from operator import methodcaller
from types import NoneType
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.json

from manyleaf.tables.sources.records import count_bytes

_TYPES = {
    frozenset[type](): pa.null(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({str}): pa.string(),
}


class FlatLines:
    def __init__(self, rows: Sequence[dict[str, Any]], keys: Sequence[str]) -> None:
        """Expects the types that these rows have."""
        found = (frozenset(map(type, map(methodcaller("get", key), rows))) for key in keys)
        types = [_TYPES.get(these - {NoneType}) for these in found]
        self._width = len(keys)
        self._options = None
        if types and None not in types:
            self._options = pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(zip(keys, types, strict=True)),
                unexpected_field_behavior="error",
            )

    def read(self, block: bytes) -> pl.DataFrame | None:
        """The block's rows, with columns named by the keys' positions."""
        # Absent keys take room too, so a flood of empty objects would fill the memory.
        if self._options is None or count_bytes(block, "{") * self._width > 4 * len(block):
            return None
        try:
            table = pyarrow.json.read_json(pa.BufferReader(block), parse_options=self._options)
        except pa.ArrowException:
            return None
        return pl.DataFrame(table.rename_columns(list(map(str, range(self._width)))))
