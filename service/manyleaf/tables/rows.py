"""Rows of parsed JSON: arrays or objects, as a model's inputs. This needs only NumPy."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator, ValidationError, core_schema

from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.conventions import Conventions, not_a
from manyleaf.tables.dictionary import UNSEEN, word_of
from manyleaf.tables.imported import check_not_codes
from manyleaf.tables.messages import CellError, error_at, show
from manyleaf.tables.names import check_names, find, positions_of
from manyleaf.tables.row_cells import CellReader
from manyleaf.tables.row_shapes import (
    absent_key,
    check_all,
    check_arrays,
)
from manyleaf.tables.schema import FeatureKind, Schema

_FLOAT64 = np.dtype(np.float64)
_ZERO, _ONE = struct.pack("d", 0), struct.pack("d", 1)
_PLAIN_TYPES = {float, type(None)}

# A parser may have made a matrix of rows that are all numbers.
type Rows = Sequence[Any] | NDArray[np.float64]


class RowReader:
    """Makes one model's inputs. Keep it between calls: building it costs more than a row does."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._names = names = schema.feature_names
        self._by_name = _picker(names)
        self._validate = _validator(schema.feature_kinds)
        # struct is three times as fast as NumPy here, and refuses text, null and a wrong width.
        self._pack = struct.Struct(f"{len(names)}d").pack
        conventions = Conventions(None, schema.spelling, "json")
        self._is_marker = conventions.is_marker
        self._missing_numbers = conventions.missing_numbers
        self._as_compared = conventions.as_compared
        self._readers: list[Callable[[Any], float]] = [
            feature.dictionary.__getitem__
            if feature.kind == "category"
            else CellReader(feature, schema.spelling, conventions).read
            for feature in schema.features
        ]
        numeric = [kind in ("number", "boolean") for kind in schema.feature_kinds]
        self._numeric = np.flatnonzero(numeric).tolist()
        self._not_numeric = [
            position for position, is_numeric in enumerate(numeric) if not is_numeric
        ]

    def matrix(
        self, rows: Rows, columns: Sequence[str] | None = None, unseen: dict[str, int] | None = None
    ) -> NDArray[np.float64]:
        """Arrays follow `columns`, or else the order of the model's features.

        `unseen` gains the count, by feature, of cells whose category training never saw.
        """
        names = self._names
        if isinstance(rows, np.ndarray):
            # The rows are all as wide as the first, so it has every fault of shape that they have.
            self.matrix(rows[:1].tolist(), columns)
            if self._schema.spelling.imported and self._not_numeric:
                # An array has lost the names that tell categories from a library's codes.
                return self.matrix(rows.tolist(), columns, unseen)
            chosen = rows if columns is None else rows.take(positions_of(names, columns), axis=1)
            return np.asarray(feature_matrix(chosen, self._schema, unseen), np.float64)
        if not rows:
            return np.empty((0, len(names)))
        given = rows
        if type(rows[0]) is dict:
            try:
                rows = list(map(self._by_name, rows))
            except LookupError, TypeError:
                rows = self._by_similar_name(rows)
        elif columns is not None:
            check_names(columns)
            positions = positions_of(names, columns)
            check_arrays(rows, columns)
            rows = list(map(_picker(positions), rows))
        if self._not_numeric:
            if rows is given:
                check_arrays(rows, names)
                if self._schema.spelling.imported:
                    self._check_not_codes(rows)
            rows = self._converted(rows, self._not_numeric, unseen)
        try:
            packed = bytearray().join(starmap(self._pack, rows))
        except struct.error, TypeError, OverflowError:
            matrix = np.array(self._checked(rows, unshaped=rows is given), np.float64)
        else:
            # struct does take booleans, so only rows with no 0 or 1 in them can skip validation.
            if packed.find(_ONE) >= 0 or packed.find(_ZERO) >= 0:
                self._checked(rows, unshaped=rows is given)
            matrix = np.ndarray((len(rows), len(names)), _FLOAT64, packed)
        return self._masked(matrix) if self._missing_numbers else matrix

    def matrix_of_columns(
        self, columns: Sequence[NDArray[Any]], unseen: dict[str, int]
    ) -> NDArray[np.float64]:
        """From an array for each feature: of numbers, or of the objects that JSON has."""
        matrix = np.empty((len(columns[0]), len(columns)))
        for position, cells in enumerate(columns):
            if position not in self._not_numeric and _are_numbers(cells):
                with suppress(OverflowError):
                    matrix[:, position] = cells
                    continue
            matrix[:, position] = self._read(position, cells.tolist(), unseen)
        return self._masked(matrix) if self._missing_numbers else matrix

    def _check_not_codes(self, rows: Sequence[Any]) -> None:
        for position in self._not_numeric:
            rows = [row for row in rows if type(row[position]) in (int, float)]
        check_not_codes(self._schema, lambda position: {row[position] for row in rows})

    def _masked(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        compared = self._as_compared(matrix)
        marked = np.isin(compared, self._as_compared(np.array(self._missing_numbers)))
        kinds = np.array(self._schema.feature_kinds)
        # By now, false is 0 and true is 1.
        marked &= (kinds == "number") | ((kinds == "boolean") & (matrix != 0) & (matrix != 1))
        matrix[marked] = np.nan
        return matrix

    def _by_similar_name(self, rows: Sequence[Any]) -> list[tuple[Any, ...]]:
        """For keys that differ from the features' names in case or spacing, as row 1 has them."""
        check_all(rows, dict)
        keys = list(rows[0])
        found = zip(self._names, find(self._names, keys), strict=True)
        wanted = [name if position is None else keys[position] for name, position in found]
        try:
            return list(map(_picker(wanted), rows))
        except KeyError:
            raise absent_key(rows, wanted) from None

    def _checked(self, rows: Sequence[Any], *, unshaped: bool) -> Sequence[tuple[Any, ...]]:
        try:
            return self._validate(rows)
        except ValidationError:
            if unshaped:
                check_arrays(rows, self._names)
        # Some cell is text, which may be a quoted number or a marker, or it is wrong.
        odd = [p for p in self._numeric if set(map(type, map(itemgetter(p), rows))) - _PLAIN_TYPES]
        return self._converted(rows, odd, None)

    def _converted(
        self, rows: Sequence[Any], positions: Sequence[int], unseen: dict[str, int] | None
    ) -> list[tuple[Any, ...]]:
        columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
        for position in positions:
            columns[position] = self._read(position, columns[position], unseen)
        return list(zip(*columns, strict=True))

    def _read(
        self, position: int, cells: Sequence[Any], unseen: dict[str, int] | None
    ) -> list[float]:
        try:
            values = list(map(self._readers[position], cells))
        except TypeError, ValueError:
            self._refuse(position, cells)
            raise
        if unseen is not None and UNSEEN in values:
            self._count_unseen(self._names[position], cells, values, unseen)
        return values

    def _count_unseen(
        self, name: str, cells: Sequence[Any], values: Sequence[float], unseen: dict[str, int]
    ) -> None:
        strangers = (cell for cell, value in zip(cells, values, strict=True) if value is UNSEEN)
        if found := sum(not self._is_marker(word_of(cell)) for cell in strangers):
            unseen[name] = unseen.get(name, 0) + found

    def _refuse(self, position: int, cells: Sequence[Any]) -> None:
        for index, cell in enumerate(cells):
            try:
                self._readers[position](cell)
            except (TypeError, ValueError) as error:
                problem = (
                    str(error) if isinstance(error, CellError) else not_a("category", show(cell))
                )
                raise error_at(index, self._names[position], problem) from None


def matrix_from_rows(
    rows: Rows,
    schema: Schema,
    columns: Sequence[str] | None = None,
    unseen: dict[str, int] | None = None,
) -> NDArray[np.float64]:
    return RowReader(schema).matrix(rows, columns, unseen)


def _are_numbers(cells: NDArray[Any]) -> bool:
    return cells.dtype.kind in "fiu" or set(map(type, cells)) <= {int, *_PLAIN_TYPES}


def _picker(keys: Sequence[str] | Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    pick = itemgetter(*keys)
    # With a single key, itemgetter gives the bare value.
    return pick if len(keys) > 1 else lambda row: (pick(row),)


@lru_cache(maxsize=256)
def _validator(kinds: tuple[FeatureKind, ...]) -> Callable[[Any], list[tuple[Any, ...]]]:
    number = core_schema.float_schema(strict=True)
    either = core_schema.union_schema([core_schema.bool_schema(strict=True), number])
    numbers, booleans = map(core_schema.nullable_schema, (number, either))
    row = core_schema.tuple_schema([booleans if kind == "boolean" else numbers for kind in kinds])
    return SchemaValidator(core_schema.list_schema(row, fail_fast=True)).validate_python
