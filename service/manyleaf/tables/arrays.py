"""Arrays, lists and frames from Python callers."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import FLOAT_TYPES
from manyleaf.errors import InputError
from manyleaf.tables.columns import Column, column_from_array
from manyleaf.tables.examples import Examples
from manyleaf.tables.features import (
    Matrix,
    check_feature_count,
    learn_features,
    matrix_from_table,
)
from manyleaf.tables.messages import count, error_at
from manyleaf.tables.roles import check_has_rows
from manyleaf.tables.schema import Feature, Schema, Target, default_names
from manyleaf.tables.table import Table, check_width, positions_of
from manyleaf.tables.targets import check_target_count, encode_targets, learn_schema
from manyleaf.tables.weights import encode_weights


def feature_matrix(X: Any, schema: Schema) -> Matrix:
    """The model's inputs. A float array of the right width is returned as it is."""
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in FLOAT_TYPES
        and X.shape[1] == len(schema.features)
    ):
        return X
    source = _source(X, "X")
    if isinstance(source, np.ndarray):
        if source.shape == (0,):
            return np.empty((0, len(schema.features)))
        _check_two_dimensions(source)
        check_width(source.shape[1], schema.feature_names, "feature")
        if _is_numeric(source):
            return _as_floats(source)
        source = _table(source, schema.feature_names)
    return matrix_from_table(source, schema, typed=True)


def examples_from_arrays(
    X: Any, Y: Any, weights: Any = None, *, classify: bool, schema: Schema | None = None
) -> tuple[Schema, Examples]:
    """Training rows and their Schema. With a schema given, validation rows encoded by it."""
    if schema is None:
        features, matrix = _learn_features(_source(X, "X"))
    else:
        features, matrix = schema.features, feature_matrix(X, schema)
    check_has_rows(len(matrix))
    schema, targets = _targets(_one_per_row(Y, "Y", len(matrix)), features, classify, schema)
    return schema, Examples(matrix, targets, _weights(weights, len(matrix)))


def _learn_features(source: NDArray[Any] | Table) -> tuple[tuple[Feature, ...], Matrix]:
    if isinstance(source, np.ndarray):
        check_has_rows(len(source))
        _check_two_dimensions(source)
        check_feature_count(source.shape[1])
        names = default_names(source.shape[1])
        if _is_numeric(source):
            boolean = source.dtype == bool
            features = (Feature(name=n, kind="boolean" if boolean else "number") for n in names)
            return tuple(features), _as_floats(source)
        source = _table(source, names)
    return learn_features(source, range(len(source.names)))


def _targets(
    source: NDArray[Any] | Table,
    features: tuple[Feature, ...],
    classify: bool,
    schema: Schema | None,
) -> tuple[Schema, NDArray[Any]]:
    width = source.shape[1] if isinstance(source, np.ndarray) else len(source.names)
    check_target_count(width)
    unnamed = ["target"] if width == 1 else [f"target_{n}" for n in range(1, width + 1)]
    if isinstance(source, np.ndarray):
        if schema is not None:
            check_width(width, schema.target_names, "target")
        regress = not classify if schema is None else schema.task == "regression"
        # The two common cases need no pass over each column, and floats need no copy.
        if regress and _is_finite(source):
            targets = tuple(Target(name=name) for name in unnamed)
            schema = schema or Schema(task="regression", features=features, targets=targets)
            return schema, _as_floats(source)
        if schema is None and classify and width > 1 and _is_zero_one(source):
            classes = tuple(np.array([0, 1], source.dtype).tolist())
            targets = tuple(Target(name=name, classes=classes) for name in unnamed)
            schema = Schema(task="multilabel", features=features, targets=targets)
            return schema, source.astype(np.uint8, copy=False)
        source = _table(source, unnamed)
    if schema is not None:
        columns = _matching_columns(source, schema.target_names)
    else:
        names = source.names if source.named else unnamed
        columns = [replace(source.read(i), name=name) for i, name in enumerate(names)]
        schema = learn_schema(features, columns, "classification" if classify else "regression")
    return schema, encode_targets(columns, schema)


def _is_finite(block: NDArray[Any]) -> bool:
    # NaN spreads to the extremes, so this needs no temporary array.
    return _is_numeric(block) and bool(np.isfinite([block.min(), block.max()]).all())


def _is_zero_one(block: NDArray[Any]) -> bool:
    return _is_numeric(block) and bool((block == (block != 0)).all())


def _matching_columns(table: Table, wanted: Sequence[str]) -> list[Column]:
    if table.named and not set(wanted).isdisjoint(table.names):
        return [table.read(position) for position in positions_of(wanted, table.names)]
    check_width(len(table.names), wanted, "target")
    return [table.read(position) for position in range(len(wanted))]


def _weights(weights: Any, rows: int) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    source = _one_per_row(weights, "sample_weight", rows)
    if isinstance(source, np.ndarray):
        source = _table(source, default_names(source.shape[1]))
    if len(source.names) != 1:
        raise InputError(f"sample_weight has {len(source.names)} columns; give one weight per row")
    return encode_weights(replace(source.read(0), name="sample_weight"))


def _one_per_row(data: Any, role: str, rows: int) -> NDArray[Any] | Table:
    """Targets or weights, as a table or a 2-D array with a row for each row of X."""
    source = _source(data, role)
    found = source.rows if isinstance(source, Table) else len(source)
    if found != rows:
        raise InputError(f"X has {count(rows, 'row')} but {role} has {found:,}; make them agree")
    return source[:, None] if isinstance(source, np.ndarray) and source.ndim == 1 else source


def _source(data: Any, role: str) -> NDArray[Any] | Table:
    """A frame's Table, or else an array of one or two dimensions."""
    if not isinstance(data, np.ndarray | list | tuple):
        # narwhals is slow to import, and only frames need it.
        from manyleaf.tables.frames import table_from_frame

        if (table := table_from_frame(data)) is not None:
            return table
        if hasattr(data, "toarray"):
            raise InputError(f"{role} is a sparse matrix; pass {role}.toarray()")
    array = _array(data, role)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is of type {type(data).__name__}"
        raise InputError(f"{role} {found}; give an array, a list of rows or a frame")
    return array


def _array(data: Any, role: str) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        floats = data.dtype.kind == "f"
        return np.where(data.mask, np.nan if floats else np.array(None), np.asarray(data))
    try:
        array = np.asarray(data)
    except ValueError:
        lengths = [len(row) if isinstance(row, Sized) else 1 for row in data]
        index = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
        if index is None:
            raise InputError(f"{role} has nested cells; give one value per cell") from None
        problem = f"{role} has {count(lengths[index], 'value')} here and {lengths[0]} in row 1"
        raise error_at(index, None, f"{problem}; give every row the same length") from None
    # One word in a list makes NumPy turn every number beside it into text.
    return np.array(data, object) if array.dtype.kind == "U" else array


def _check_two_dimensions(array: NDArray[Any]) -> None:
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}, not (rows, features). Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one feature"
        )


def _table(array: NDArray[Any], names: Sequence[str]) -> Table:
    return Table(names, len(array), lambda i: column_from_array(names[i], array[:, i]), named=False)


def _is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf"


def _as_floats(array: NDArray[Any]) -> Matrix:
    return array.astype(np.float32 if np.can_cast(array.dtype, "f4") else np.float64, copy=False)
