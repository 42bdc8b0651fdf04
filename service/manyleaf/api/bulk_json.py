"""Reads JSON rows of plain numbers into a matrix, with no Python object per number.

It refuses nothing: any other body is left to the general parser, which words the errors.
"""

from codecs import BOM_UTF8
from typing import Any, NamedTuple

import numpy as np
import simdjson
from numpy.typing import NDArray

from manyleaf.tables.numerals import has_long_numbers

# For a smaller body, setting this up costs more than it saves.
BULK_BYTES = 16 << 10


class Bulk(NamedTuple):
    # The request, with its rows left empty.
    fields: dict[str, Any]
    matrix: NDArray[np.float64]


def parse_bulk(body: bytes) -> Bulk | None:
    brackets = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
    # Few brackets suggest rows that are objects. simdjson alone would pass over a byte order mark.
    if brackets <= 2 or body.startswith(BOM_UTF8):
        return None
    try:
        document: Any = simdjson.Parser().parse(body)
        rows = document["rows"]
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        (width,) = set(map(len, rows))
        matrix = numbers.reshape(len(rows), width)
        fields: dict[str, Any] = {key: [] if key == "rows" else document[key] for key in document}
        if has_columns := isinstance(fields.get("columns"), simdjson.Array):
            fields["columns"] = fields["columns"].as_list()
    # RuntimeError is for an integer over 64 bits, or nesting that is too deep.
    except ValueError, TypeError, LookupError, AttributeError, RuntimeError:
        return None
    # as_buffer flattens arrays within a row too, so every bracket must be accounted for. And of
    # two equal keys simdjson takes the first, where the general parser takes the last.
    if brackets != 1 + len(rows) + has_columns or len(fields) != len(document):
        return None
    # A float may have rounded an id. Past 64 bits, the general parser has only floats too.
    if has_long_numbers(numbers) and has_long_numbers(numbers[np.abs(numbers) <= 2.0**64]):
        return None
    if any(isinstance(value, simdjson.Object) for value in fields.values()):
        return None
    return Bulk(fields, matrix)
