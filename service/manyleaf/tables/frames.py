"""pandas, polars and Arrow frames as Tables. Whoever has a frame has imported its library."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.cells import cells_from_array, cells_from_list
from manyleaf.tables.names import check_names, unless_placeholder
from manyleaf.tables.schema import default_names
from manyleaf.tables.table import Cells, Table

_FEW_ROWS = 1000
_NUMPY_NUMBERS = {type(np.dtype(code)) for code in "bhilBHIfd"}
_POLARS_NUMBERS = {
    "Float32",
    "Float64",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "UInt8",
    "UInt16",
    "UInt32",
}


def numbers_from_frame(data: Any, names: Sequence[str]) -> NDArray[Any] | None:
    """A short frame of just these columns, all of them numbers. Taking it apart would cost a
    hundred times what its prediction does."""
    pd, pl = sys.modules.get("pandas"), sys.modules.get("polars")
    is_pandas = pd and type(data) is pd.DataFrame
    if not (is_pandas or (pl and type(data) is pl.DataFrame)) or len(data) > _FEW_ROWS:
        return None
    if tuple(data.columns.tolist() if is_pandas else data.columns) != names:
        return None
    # Either library would make a number of a date, or of a category's gap, without a word.
    types = set(map(type, data.dtypes.tolist() if is_pandas else data.dtypes))
    is_plain = (
        types <= _NUMPY_NUMBERS if is_pandas else {own.__name__ for own in types} <= _POLARS_NUMBERS
    )
    return data.to_numpy() if is_plain else None


def table_from_frame(data: Any) -> Table | None:
    """The Table of a frame or a series; None for anything else."""
    pd, pl, pa = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pd and isinstance(data, pd.DataFrame | pd.Series):
        pairs = [(data.name or 0, data)] if isinstance(data, pd.Series) else list(data.items())
        categorical = [_is_pandas_category(column.dtype) for _, column in pairs]
        return _table(pairs, len(data), _pandas_cells, categorical)
    if pl and isinstance(data, pl.LazyFrame):
        raise InputError("a lazy frame holds no rows yet; collect it first")
    if pl and isinstance(data, pl.DataFrame | pl.Series):
        columns = [data] if isinstance(data, pl.Series) else data.get_columns()
        categorical = [isinstance(column.dtype, pl.Categorical | pl.Enum) for column in columns]
        return _table([(c.name or 0, c) for c in columns], len(data), _polars_cells, categorical)
    if pa and isinstance(data, pa.Array | pa.ChunkedArray):
        pairs = [(0, data)]
    elif hasattr(data, "__arrow_c_stream__") or (pa and isinstance(data, pa.RecordBatch)):
        import pyarrow

        pa, data = pyarrow, pyarrow.table(data)
        pairs = list(zip(data.column_names, data.columns, strict=True))
    else:
        return None
    categorical = [is_arrow_category(column.type) for _, column in pairs]
    return _table(pairs, len(data), lambda _, column: arrow_series(column), categorical)


def is_arrow_category(arrow_type: Any) -> bool:
    """Ordered numbers or dates are better read as what they are."""
    import pyarrow as pa

    if not pa.types.is_dictionary(arrow_type):
        return False
    levels = arrow_type.value_type
    return not (arrow_type.ordered and pa.types.is_primitive(levels))


def _is_pandas_category(dtype: Any) -> bool:
    import pandas as pd

    if not isinstance(dtype, pd.CategoricalDtype):
        return False
    return not (dtype.ordered and dtype.categories.dtype.kind in "biufmM")


def arrow_series(column: Any) -> Any:
    """An Arrow column as a polars Series. A dictionary's strings are shared, not repeated."""
    import polars as pl
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        levels = [arrow_series(chunk.dictionary) for chunk in chunks]
        if column.type.ordered and levels:
            levels = _in_order(levels)
        parts = [
            words.gather(pl.Series(c.indices)) for words, c in zip(levels, chunks, strict=True)
        ]
        return pl.concat(parts) if parts else pl.Series(dtype=pl.Null)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if pa.types.is_nested(column.type) or pa.types.is_interval(column.type):
        return pl.Series(dtype=pl.List(pl.Null)).extend_constant(None, len(column))
    if pa.types.is_decimal256(column.type) or pa.types.is_float16(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_timestamp(column.type) and column.type.tz:
        try:
            return pl.Series(column)
        except pl.exceptions.ComputeError:
            # polars has no zone for an offset such as +05:30, but text can carry it.
            import pyarrow.compute

            column = pyarrow.compute.strftime(column, "%Y-%m-%dT%H:%M:%S%z")
    return pl.Series(column)


def _in_order(dictionaries: Sequence[Any]) -> list[Any]:
    """An ordered column's dictionaries of text as one Enum, which is how an order is carried."""
    import polars as pl

    if dictionaries[0].dtype != pl.String:
        return list(dictionaries)
    order = pl.Enum(pl.concat(dictionaries).drop_nulls().unique(maintain_order=True))
    return [words.cast(order) for words in dictionaries]


def _table(
    pairs: Sequence[tuple[Any, Any]],
    rows: int,
    to_cells: Callable[[str, Any], Cells],
    categorical: Sequence[bool],
) -> Table:
    labels = [label for label, _ in pairs]
    # pandas labels unnamed columns 0, 1, ... and the labels follow when columns are reordered.
    places = list(range(len(labels)))
    numbered = set(labels) == set(places)
    defaults = default_names(len(labels)) if numbered else ()
    names = [defaults[int(n)] if numbered else unless_placeholder(str(n)) for n in labels]
    check_names(names)
    return Table(
        names,
        rows,
        lambda position: to_cells(names[position], pairs[position][1]),
        named=not (numbered and list(map(int, labels)) == places),
        categorical={position for position in places if categorical[position]},
    )


def _polars_cells(name: str, column: Any) -> Cells:
    cells: Cells = cells_from_list(name, column.to_list()) if column.dtype.is_object() else column
    return cells


def _pandas_cells(name: str, column: Any) -> Cells:
    """`column` is a Series or an Index."""
    import pandas as pd

    dtype, array = column.dtype, column.array
    if isinstance(dtype, pd.PeriodDtype):
        return _pandas_cells(name, pd.Index(array.to_timestamp()))
    if isinstance(dtype, pd.SparseDtype):
        return _pandas_cells(name, pd.Series(array.to_dense()))
    if isinstance(dtype, pd.CategoricalDtype):
        import polars as pl

        levels, codes = dtype.categories, pl.Series(array.codes)
        levels = levels.astype(str) if isinstance(levels, pd.IntervalIndex) else levels
        codes = codes.replace(-1, None) if array.codes.min(initial=0) < 0 else codes
        words = pl.Series(_pandas_cells(name, levels))
        return (_in_order([words])[0] if dtype.ordered else words)[codes.cast(pl.UInt32)]
    if not isinstance(dtype, np.dtype):
        import pyarrow as pa

        cells: Cells = arrow_series(pa.array(array))
        return cells
    values = column.to_numpy()
    if values.dtype == object:
        # pandas has several markers for a missing object.
        values = np.where(pd.isna(values), np.array(None), values)
    return cells_from_array(name, values)
