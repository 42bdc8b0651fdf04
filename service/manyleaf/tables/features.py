"""A table's input columns as one matrix of floats."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column
from manyleaf.tables.limits import MAX_FEATURES
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Feature, Schema
from manyleaf.tables.table import Table, check_width, positions_of

Matrix = NDArray[np.floating[Any]]

_STRAY_REMEDY = "write a plain number, or leave the cell empty (null in JSON) if it is missing"
_TEXT_REMEDY = "features are numbers or booleans, so encode this column as numbers or leave it out"


def check_feature_count(width: int) -> None:
    if width == 0:
        raise InputError("there are no feature columns; give at least one besides the targets")
    if width > MAX_FEATURES:
        raise InputError(f"{width:,} features are over the limit of {MAX_FEATURES:,}; use fewer")


def learn_features(table: Table, positions: Sequence[int]) -> tuple[tuple[Feature, ...], Matrix]:
    """Describes and encodes the training columns at these positions."""
    check_feature_count(len(positions))
    for position in positions:
        name = table.names[position]
        if not name:
            raise InputError(
                f"column {position + 1} has no name; name it, remove it, or list the features"
            )
        # JSON can spell half of a surrogate pair, which no file can store.
        if name.encode(errors="replace").decode() != name:
            raise error_at(None, name, "the name is not valid Unicode; rename the column")
    columns = [table.read(position) for position in positions]
    features = tuple(
        Feature(name=column.name, kind="boolean" if column.kind == "boolean" else "number")
        for column in columns
    )
    numbers = [_numbers(column) for column in columns]
    return features, stack(numbers, table.rows)


def matrix_from_table(table: Table, schema: Schema, *, typed: bool = False) -> Matrix:
    """Encodes a table for prediction. In a typed source, any boolean column counts as 0 and 1."""
    numbers = [
        _numbers(table.read(position), booleans=typed or kind == "boolean")
        for position, kind in zip(
            feature_positions(table.names, schema, named=table.named),
            schema.feature_kinds,
            strict=True,
        )
    ]
    return stack(numbers, table.rows)


def feature_positions(names: Sequence[str], schema: Schema, *, named: bool = True) -> Sequence[int]:
    """Where the model's features are: by name, or by position when either side has no names."""
    wanted = schema.feature_names
    # polars calls a frame's unnamed columns column_0 onward.
    foreign = schema.unnamed and (set(names).isdisjoint(wanted) or names[0] == "column_0")
    if named and not foreign:
        return positions_of(wanted, names)
    check_width(len(names), wanted, "feature")
    return range(len(wanted))


def stack(columns: Sequence[NDArray[Any]], rows: int) -> Matrix:
    """Columns side by side, as float32 if that holds them all exactly."""
    narrow = all(np.can_cast(column.dtype, np.float32) for column in columns)
    matrix = np.empty((rows, len(columns)), np.float32 if narrow else np.float64, order="F")
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix


def _numbers(column: Column, *, booleans: bool | None = None) -> NDArray[Any]:
    if column.categorical:
        raise error_at(None, column.name, f"its type is categorical; {_TEXT_REMEDY}")
    remedy = _TEXT_REMEDY if column.kind == "text" else _STRAY_REMEDY
    return column.numbers(remedy, booleans=booleans)
