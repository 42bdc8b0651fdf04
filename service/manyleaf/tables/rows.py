"""Rows of parsed JSON: arrays or objects."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator, ValidationError, core_schema

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column, column_from_cells
from manyleaf.tables.examples import DataOptions, Examples
from manyleaf.tables.messages import PlacedError, count, error_at, nearest_hint, show, show_some
from manyleaf.tables.roles import assign_roles, check_has_rows, examples_from_table
from manyleaf.tables.schema import FeatureKind, Schema, default_names
from manyleaf.tables.table import Table, check_names, positions_of

_FLOAT64 = np.dtype(np.float64)
_ZERO, _ONE = struct.pack("d", 0), struct.pack("d", 1)

# A parser may have made a matrix of rows that are all numbers.
Rows = Sequence[Any] | NDArray[np.float64]


class RowReader:
    """Makes one model's inputs. Keep it between calls: building it costs more than a row does."""

    def __init__(self, schema: Schema) -> None:
        self._names = names = schema.feature_names
        self._by_name = _picker(names)
        self._validate = _validator(schema.feature_kinds)
        # struct is three times as fast as NumPy here, and refuses text, null and a wrong width.
        self._pack = struct.Struct(f"{len(names)}d").pack

    def matrix(self, rows: Rows, columns: Sequence[str] | None = None) -> NDArray[np.float64]:
        """Arrays follow `columns`, or else the order of the model's features."""
        names = self._names
        if isinstance(rows, np.ndarray):
            # The rows are all as wide as the first, so it has every fault that they have.
            self.matrix(rows[:1].tolist(), columns)
            return rows if columns is None else rows.take(positions_of(names, columns), axis=1)
        if not rows:
            return np.empty((0, len(names)))
        if type(rows[0]) is dict:
            try:
                rows = list(map(self._by_name, rows))
            except (LookupError, TypeError):
                _check_all(rows, dict)
                raise _absent_key(rows, names) from None
        elif columns is not None:
            check_names(columns)
            positions = positions_of(names, columns)
            _check_arrays(rows, columns)
            rows = list(map(_picker(positions), rows))
        try:
            packed = bytearray().join(starmap(self._pack, rows))
        except (struct.error, TypeError, OverflowError):
            return np.array(self._checked(rows), np.float64)
        # struct does take booleans, so only rows with no 0 or 1 in them can skip validation.
        if packed.find(_ONE) >= 0 or packed.find(_ZERO) >= 0:
            self._checked(rows)
        return np.ndarray((len(rows), len(names)), _FLOAT64, packed)

    def _checked(self, rows: Sequence[Any]) -> list[tuple[Any, ...]]:
        try:
            return self._validate(rows)
        except ValidationError as error:
            raise _refusal(error, rows, self._names) from None


def matrix_from_rows(
    rows: Rows, schema: Schema, columns: Sequence[str] | None = None
) -> NDArray[np.float64]:
    return RowReader(schema).matrix(rows, columns)


def examples_from_rows(
    rows: Sequence[Any], columns: Sequence[str] | None, targets: Sequence[str], options: DataOptions
) -> tuple[Schema, Examples]:
    """Training rows and their Schema. Arrays without `columns` have column_1 onward."""
    names = first_row_names(rows, columns)
    table = _table_from_objects(rows) if type(rows[0]) is dict else _table_from_arrays(rows, names)
    return examples_from_table(table, assign_roles(table.names, targets, options), options)


def first_row_names(rows: Sequence[Any], columns: Sequence[str] | None) -> Sequence[str]:
    """A column that training uses must be in every row, so the first row has them all."""
    check_has_rows(len(rows))
    if type(rows[0]) is not dict:
        _check_all(rows[:1], list)
        return default_names(len(rows[0])) if columns is None else columns
    if columns is not None:
        raise InputError("rows that are objects name their own columns; leave out columns")
    return list(rows[0])


def _table_from_arrays(rows: Sequence[Any], names: Sequence[str]) -> Table:
    _check_arrays(rows, names)
    return Table(
        names, len(rows), lambda i: column_from_cells(names[i], list(map(itemgetter(i), rows)))
    )


def _table_from_objects(rows: Sequence[Any]) -> Table:
    _check_all(rows, dict)
    names = list(dict.fromkeys(chain.from_iterable(rows)))

    def read(position: int) -> Column:
        name = names[position]
        try:
            return column_from_cells(name, list(map(itemgetter(name), rows)))
        except KeyError:
            raise _absent_key(rows, [name]) from None

    return Table(names, len(rows), read)


def _picker(keys: Sequence[str] | Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    pick = itemgetter(*keys)
    # With a single key, itemgetter gives the bare value.
    return pick if len(keys) > 1 else lambda row: (pick(row),)


@lru_cache(maxsize=256)
def _validator(kinds: tuple[FeatureKind, ...]) -> Callable[[Any], list[tuple[Any, ...]]]:
    number = core_schema.float_schema(strict=True)
    cells = {
        "number": core_schema.nullable_schema(number),
        "boolean": core_schema.nullable_schema(
            core_schema.union_schema([core_schema.bool_schema(strict=True), number])
        ),
    }
    row = core_schema.tuple_schema([cells[kind] for kind in kinds])
    return SchemaValidator(core_schema.list_schema(row, fail_fast=True)).validate_python


def _refusal(error: ValidationError, rows: Sequence[Any], names: Sequence[str]) -> PlacedError:
    index, *inner = error.errors(include_url=False, include_input=False)[0]["loc"]
    row = rows[int(index)]
    if not isinstance(row, list | tuple):
        return _wrong_form(int(index), row, list)
    if len(row) != len(names):
        return _wrong_width(int(index), row, names)
    position = int(inner[0])
    problem = f"{show(row[position])} is not a number; send a JSON number, or null if it is missing"
    return error_at(int(index), names[position], problem)


def _check_arrays(rows: Sequence[Any], names: Sequence[str]) -> None:
    _check_all(rows, list)
    if set(map(len, rows)) != {len(names)}:
        index = next(i for i, row in enumerate(rows) if len(row) != len(names))
        raise _wrong_width(index, rows[index], names)


def _check_all(rows: Sequence[Any], form: type) -> None:
    if set(map(type, rows)) != {form}:
        index = next(i for i, row in enumerate(rows) if type(row) is not form)
        raise _wrong_form(index, rows[index], form)


def _wrong_form(index: int, row: object, form: type) -> PlacedError:
    problem = f"expected {show(form())}, not {show(row)}; send rows as all arrays or all objects"
    return error_at(index, None, problem)


def _wrong_width(index: int, row: Sequence[Any], names: Sequence[str]) -> PlacedError:
    found = f"it has {count(len(row), 'value')} for {count(len(names), 'column')}"
    if len(row) < len(names):
        return error_at(index, names[len(row)], f"the row ends early: {found}; use null for a gap")
    return error_at(index, None, f"{found} ({show_some(names)}); remove the extra values")


def _absent_key(rows: Sequence[dict[str, Any]], names: Sequence[str]) -> PlacedError:
    wanted = set(names)
    index = next(i for i, row in enumerate(rows) if not row.keys() >= wanted)
    name = next(name for name in names if name not in rows[index])
    hint = nearest_hint(name, [key for key in rows[index] if key not in wanted])
    return error_at(index, name, f"not found{hint}; add it, with null if the value is missing")
