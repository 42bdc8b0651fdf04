"""A table's input columns as the matrix of floats that a model reads."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.tables.columns import Column
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.imported import check_not_codes
from manyleaf.tables.schema import Schema
from manyleaf.tables.table import Table

type Matrix = NDArray[np.floating[Any]]


def float_type(columns: Iterable[Column]) -> DTypeLike:
    """The narrowest that rounds none of their numbers. A date's seconds need float64."""
    return np.float32 if all(column.fits_float32 for column in columns) else np.float64


def matrix_from_table(
    table: Table,
    positions: Sequence[int],
    schema: Schema,
    conventions: Conventions,
    unseen: dict[str, int] | None = None,
) -> Matrix:
    """Encodes the model's features, found at these positions. Adds to the counts in `unseen`."""
    features = schema.features
    columns = [
        Column(feature.name, table.read(position), conventions, feature.unit)
        for feature, position in zip(features, positions, strict=True)
    ]
    if not (table.named or table.categorical) and {own.storage for own in columns} == {"number"}:
        check_not_codes(schema, lambda position: columns[position].values().distinct)
    dtype = np.float64 if "date" in schema.feature_kinds else float_type(columns)
    matrix: Matrix = np.empty((table.rows, len(columns)), dtype, order="F")

    def encode(index: int) -> int:
        column, feature, strangers = columns[index], features[index], 0
        if feature.kind == "category":
            matrix[:, index], strangers = column.positions(feature.dictionary, column.values())
        else:
            values = column.read(feature.kind)
            matrix[:, index] = column.on_clock(values, feature.kind, feature.time_zones)
        return strangers

    for feature, strangers in zip(
        features, conventions.each(len(columns) if table.rows else 0, encode), strict=False
    ):
        if strangers and unseen is not None:
            unseen[feature.name] = unseen.get(feature.name, 0) + strangers
    return matrix
