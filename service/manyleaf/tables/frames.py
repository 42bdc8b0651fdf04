"""pandas, polars and pyarrow frames as Tables."""

from typing import Any

import narwhals.stable.v2 as nw

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column, column_from_array, column_from_cells
from manyleaf.tables.schema import default_names
from manyleaf.tables.table import Table, check_names


def table_from_frame(data: Any) -> Table | None:
    """The Table of a frame or a series; None for anything else."""
    if nw.dependencies.is_pandas_like_dataframe(data):
        # narwhals refuses these too, but gives no remedy.
        check_names([str(label) for label in data.columns])
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("a lazy frame holds no rows yet; collect it first")
    if isinstance(frame, nw.Series):
        series, labels = [frame], [frame.name or 0]
    elif isinstance(frame, nw.DataFrame):
        series, labels = [frame.get_column(n) for n in frame.columns], list(frame.columns)
    else:
        return None
    # pandas labels unnamed columns 0, 1, ... and the labels follow when columns are reordered.
    places = list(range(len(labels)))
    renamed = dict(zip(places, default_names(len(labels)), strict=True))
    numbered = set(labels) == set(places)
    names = [renamed[int(label)] if numbered else str(label) for label in labels]
    return Table(
        names,
        len(frame),
        lambda position: _column(names[position], series[position]),
        named=not (numbered and list(map(int, labels)) == places),
    )


def _column(name: str, series: nw.Series[Any]) -> Column:
    values = series.to_numpy()
    if values.dtype == object:
        # Each library has its own marker for a missing object.
        values = values.copy()
        values[series.is_null().to_numpy()] = None
        column = column_from_cells(name, values.tolist())
    else:
        column = column_from_array(name, values)
    categorical = isinstance(series.dtype, nw.Categorical | nw.Enum)
    return Column(name, column.kind, column.values, categorical=categorical)
