"""Rows of parsed JSON must be all arrays of one width, or all objects."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter, methodcaller
from typing import Any

from manyleaf.errors import InputError
from manyleaf.tables.cells import cells_from_list
from manyleaf.tables.limits import Limits, check_has_rows
from manyleaf.tables.messages import PlacedError, count, error_at, nearest_hint, show, show_some
from manyleaf.tables.schema import default_names
from manyleaf.tables.table import Cells, Table


def first_row_names(rows: Sequence[Any], columns: Sequence[str] | None) -> Sequence[str]:
    """A column that a training request uses must be in every row, so the first has them all."""
    check_has_rows(len(rows))
    if type(rows[0]) is not dict:
        check_all(rows[:1], list)
        return default_names(len(rows[0])) if columns is None else columns
    if columns is not None:
        raise InputError("rows that are objects name their own columns; leave out columns")
    return list(rows[0])


def table_from_arrays(rows: Sequence[Any], names: Sequence[str], *, named: bool) -> Table:
    check_arrays(rows, names)

    def read(position: int) -> Cells:
        return cells_from_list(names[position], list(map(itemgetter(position), rows)))

    return Table(names, len(rows), read, named=named)


def keys_of(rows: Sequence[Any], limits: Limits) -> list[str]:
    check_all(rows, dict)
    # A set is quicker to gather, and the first row nearly always has the order of them all.
    has_all = bool(rows) and len(set().union(*rows)) == len(rows[0])
    keys = list(rows[0] if has_all else dict.fromkeys(chain.from_iterable(rows)))
    limits.check_shape(len(rows), len(keys))
    return keys


def table_from_objects(rows: Sequence[Any], keys: Sequence[str], *, complete: bool) -> Table:
    """Unless rows must be complete, an absent key is a missing value."""

    def read(position: int) -> Cells:
        key = keys[position]
        try:
            cells = list(map(itemgetter(key), rows))
        except KeyError:
            if complete:
                raise absent_key(rows, [key]) from None
            cells = list(map(methodcaller("get", key), rows))
        return cells_from_list(key, cells)

    return Table(keys, len(rows), read)


def check_arrays(rows: Sequence[Any], names: Sequence[str]) -> None:
    check_all(rows, list)
    if set(map(len, rows)) - {len(names)}:
        index = next(i for i, row in enumerate(rows) if len(row) != len(names))
        width = len(rows[index])
        found = f"it has {count(width, 'value')} for {count(len(names), 'column')}"
        if width < len(names):
            raise error_at(index, names[width], f"the row ends early: {found}; use null for a gap")
        raise error_at(index, None, f"{found} ({show_some(names)}); remove the extra values")


def check_all(rows: Sequence[Any], form: type) -> None:
    if set(map(type, rows)) - {form}:
        index = next(i for i, row in enumerate(rows) if type(row) is not form)
        problem = f"expected {show(form())}, not {show(rows[index])}"
        raise error_at(index, None, f"{problem}; send rows as all arrays or all objects")


def absent_key(rows: Sequence[dict[str, Any]], names: Sequence[str]) -> PlacedError:
    wanted = set(names)
    index = next(i for i, row in enumerate(rows) if not row.keys() >= wanted)
    name = next(name for name in names if name not in rows[index])
    hint = nearest_hint(name, [key for key in rows[index] if key not in wanted])
    return error_at(index, name, f"not found{hint}; add it, with null if the value is missing")
