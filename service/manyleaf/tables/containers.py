"""Whatever a Python caller passes, as a Table or an array."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.cells import cells_from_array
from manyleaf.tables.frames import table_from_frame
from manyleaf.tables.limits import DEFAULT_LIMITS
from manyleaf.tables.matrix import Matrix
from manyleaf.tables.messages import count, error_at
from manyleaf.tables.numerals import has_long_numbers
from manyleaf.tables.row_shapes import keys_of, table_from_objects
from manyleaf.tables.schema import default_names
from manyleaf.tables.sparse import is_sparse
from manyleaf.tables.table import Table


def one_per_row(data: Any, role: str, rows: int) -> NDArray[Any] | Table:
    """Targets or weights, as a table or a 2-D array with a row for each row of X."""
    source = table_or_array(data, role)
    found = source.rows if isinstance(source, Table) else len(source)
    if found != rows:
        raise InputError(f"X has {count(rows, 'row')} but {role} has {found:,}; make them agree")
    return source[:, None] if isinstance(source, np.ndarray) and source.ndim == 1 else source


def table_or_array(data: Any, role: str) -> NDArray[Any] | Table:
    """The Table of a frame or of a list of dicts, or else an array of one or two dimensions."""
    if type(data) is list and data and type(data[0]) is dict:
        keys = keys_of(data, DEFAULT_LIMITS)
        if not all(isinstance(key, str) for key in keys):
            raise InputError(f"{role} has a key that is not text; name its columns by strings")
        return table_from_objects(data, keys, complete=True)
    if not isinstance(data, np.ndarray | list | tuple):
        if (table := table_from_frame(data)) is not None:
            return table
        if is_sparse(data):
            data = data.toarray()
    array = _array(data, role)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is of type {type(data).__name__}"
        raise InputError(f"{role} {found}; give an array, a list of rows or a frame")
    return array


def _array(data: Any, role: str) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        floats = data.dtype.kind == "f"
        return np.where(data.mask, np.nan if floats else np.array(None), np.asarray(data))
    types = _cell_types(data) if isinstance(data, list | tuple) else set()
    # One word in a list would make NumPy turn every cell into text as wide as the widest.
    dtype = object if any(issubclass(cell_type, str | bytes) for cell_type in types) else None
    try:
        array = np.asarray(data, dtype)
    except ValueError:
        raise _ragged(data, role) from None
    if dtype and array.ndim == 1 and any(isinstance(row, list | tuple) for row in data):
        raise _ragged(data, role)
    # And one float would round every long id.
    rounds = not types <= {float} and array.dtype.kind == "f" and has_long_numbers(array)
    return np.array(data, object) if rounds else array


def _cell_types(data: Sequence[Any]) -> set[type]:
    if not (types := set(map(type, data))) <= {list, tuple}:
        if not any(issubclass(row_type, list | tuple) for row_type in types):
            return types
        data = [row if isinstance(row, list | tuple) else [row] for row in data]
    return set(map(type, chain.from_iterable(data)))


def _ragged(rows: Sequence[Any], role: str) -> InputError:
    lengths = [len(row) if isinstance(row, list | tuple | np.ndarray) else 1 for row in rows]
    index = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    if index is None:
        return InputError(f"{role} has nested cells; give one value per cell")
    problem = f"{role} has {count(lengths[index], 'value')} here and {lengths[0]} in row 1"
    return error_at(index, None, f"{problem}; give every row the same length")


def check_two_dimensions(array: NDArray[Any]) -> None:
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}, not (rows, features). Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one feature"
        )


def table_from_array(array: NDArray[Any], names: Sequence[str] | None = None) -> Table:
    known = names or default_names(array.shape[1])
    return Table(known, len(array), lambda i: cells_from_array(known[i], array[:, i]), named=False)


def is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf"


def as_floats(array: NDArray[Any]) -> Matrix:
    return array.astype(np.float32 if np.can_cast(array.dtype, "f4") else np.float64, copy=False)
