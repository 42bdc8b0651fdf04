"""The wording that the readers' errors share."""

import difflib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from manyleaf.errors import InputError

_LONGEST_VALUE = 60
_NAMES_LISTED = 8


class PlacedError(InputError):
    """An InputError about one place in a table. Rows count from 1, without the header."""

    row: int | None = None
    column: str | None = None
    problem: str = ""


class CellError(InputError):
    """The problem with a cell, whose place the caller knows."""


def error_at(index: int | None, column: str | None, problem: str) -> PlacedError:
    """The error for the row at a zero-based index, for a column, or for the cell at both."""
    row = None if index is None else int(index) + 1
    place = [] if row is None else [f"row {row}"]
    if column is not None:
        place.append(f"column {show(column)}")
    error = PlacedError(f"{', '.join(place)}: {problem}")
    error.row, error.column, error.problem = row, column, problem
    return error


@contextmanager
def rows_after(earlier: int) -> Iterator[None]:
    """Counts an error's row from the start of the file, not of its batch."""
    try:
        yield
    except PlacedError as error:
        if error.row is None or not earlier:
            raise
        raise error_at(earlier + error.row - 1, error.column, error.problem) from None


def show(value: object) -> str:
    """A value as JSON spells it, cut short, with control characters escaped."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if isinstance(value, str):
        text = json.dumps(value[: _LONGEST_VALUE + 1], ensure_ascii=False)
    elif isinstance(value, int) and value.bit_length() > 1024:
        return "an integer of over 300 digits"
    elif value is None or isinstance(value, int | float):
        text = json.dumps(value)
    elif isinstance(value, list | dict):
        return "an array" if isinstance(value, list) else "an object"
    else:
        text = str(value)
    return printable(text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}...")


def printable(text: str) -> str:
    """Escapes the characters that would break a line or drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def show_some(values: Sequence[object]) -> str:
    listed = ", ".join(map(show, values[:_NAMES_LISTED]))
    rest = len(values) - _NAMES_LISTED
    return f"{listed} and {rest:,} more" if rest > 0 else listed


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest_hint(name: str, candidates: Sequence[str]) -> str:
    """A suggestion to append to a message, or nothing when no name is close."""
    # difflib is quadratic, and both sides may come from a request.
    folded = {other[:_LONGEST_VALUE].casefold(): other for other in candidates[:2000]}
    close = difflib.get_close_matches(name[:_LONGEST_VALUE].casefold(), folded, n=1)
    return f" (the nearest is {show(folded[close[0]])})" if close else ""
