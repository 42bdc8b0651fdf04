"""A Python caller's arrays, lists, frames and sparse matrices as a model's inputs."""

from typing import Any

import numpy as np

from manyleaf.core.arrays import FLOAT_TYPES
from manyleaf.tables import sparse
from manyleaf.tables.containers import (
    as_floats,
    check_two_dimensions,
    is_numeric,
    table_from_array,
    table_or_array,
)
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.frames import numbers_from_frame
from manyleaf.tables.imported import (
    as_library_array,
    as_library_sparse,
    check_category_columns,
    with_library_labels,
)
from manyleaf.tables.matrix import Matrix, matrix_from_table
from manyleaf.tables.names import feature_positions
from manyleaf.tables.schema import Schema, default_names


def feature_matrix(X: Any, schema: Schema, unseen: dict[str, int] | None = None) -> Matrix:
    """The model's inputs. A float array that needs no encoding is returned as it is.

    `unseen` gains the count, by feature, of cells whose category training never saw.
    """
    width = len(schema.features)
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in FLOAT_TYPES
        and X.shape[1] == width
        and schema.plain
    ):
        return X
    if schema.plain and (numbers := numbers_from_frame(X, schema.feature_names)) is not None:
        return as_floats(numbers)
    if is_sparse := sparse.is_sparse(X):
        X = as_library_sparse(X, schema)
    if is_sparse and schema.plain:
        columns: Matrix = sparse.canonical(X)
        if X.shape[1] == width:
            return columns
        return columns[:, feature_positions(default_names(X.shape[1]), schema, named=False)]
    source = table_or_array(with_library_labels(X, schema), "X")
    if isinstance(source, np.ndarray):
        if source.shape == (0,):
            return np.empty((0, width))
        check_two_dimensions(source)
        source = as_library_array(source, schema)
        if is_numeric(source) and schema.plain and source.shape[1] == width:
            return as_floats(source)
        source = table_from_array(
            source, schema.feature_names if source.shape[1] == width else None
        )
    positions = feature_positions(source.names, schema, named=source.named)
    check_category_columns(X, positions, schema)
    conventions = Conventions(None, schema.spelling, for_model=True)
    return matrix_from_table(source, positions, schema, conventions, unseen)
