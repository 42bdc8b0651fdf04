"""Python values and NumPy arrays as Cells. Only numbers get by without polars."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.dates import seconds_of
from manyleaf.tables.messages import error_at, show
from manyleaf.tables.numerals import LONG, neutral
from manyleaf.tables.table import Cells

_PANDAS_GAPS = ("NAType", "NaTType")


def cells_from_array(name: str, values: NDArray[Any]) -> Cells:
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        import polars as pl

        is_exact = values.dtype == "m8[ns]"
        return pl.Series(values if is_exact else values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    if values.dtype.kind == "U" and (values.copy().view(np.uint32) > sys.maxunicode).any():
        raise error_at(None, name, "the text is not valid Unicode; save the array again")
    return cells_from_list(name, values.tolist())


def cells_from_list(name: str, values: Sequence[Any]) -> Cells:
    """Values of one type keep it. A mixture becomes text, and is read as a file's would be."""
    types = set(map(type, values))
    if markers := {own for own in types if own.__name__ in _PANDAS_GAPS}:
        return cells_from_list(name, [None if type(own) in markers else own for own in values])
    gaps = NoneType in types
    types.discard(NoneType)
    booleans = bool(types) and types <= {bool, np.bool_}
    if booleans and not gaps:
        return np.array(values, bool)
    if types and all(_is_number(found) and issubclass(found, Integral) for found in types):
        # A float would merge large whole numbers, which as ids or classes must stay apart.
        for dtype in () if gaps else (np.int64, np.uint64):
            with suppress(OverflowError):
                return np.array(values, dtype)
    elif all(map(_is_number, types)):
        with suppress(OverflowError):
            floats = np.array(values, np.float64)
            if types <= {float} or not _has_long_integers(values, floats):
                return floats
    if float in types and any(map(_is_nan, values)):
        return cells_from_list(name, [None if _is_nan(value) else value for value in values])
    return _series(name, values, types)


def _series(name: str, values: Sequence[Any], types: set[type]) -> Cells:
    import polars as pl

    if types <= {bool, np.bool_}:
        return pl.Series(np.array(values, np.float64), nan_to_null=True).cast(pl.Boolean)
    if all(issubclass(found, Integral) and _is_number(found) for found in types):
        with suppress(OverflowError, TypeError):
            return pl.Series(values, dtype=pl.Int64)
    if types <= {list, tuple, dict, np.ndarray, bytes}:
        return pl.Series([[]] * len(values), dtype=pl.List(pl.Null))
    if types <= {timedelta, time} and timedelta in types:
        # A workbook has a time for a duration of less than a day.
        return pl.Series([_as_duration(value) for value in values])
    if types == {date} or (types == {time} and not any(v and v.tzinfo for v in values)):
        return pl.Series(values)
    if all(issubclass(found, datetime) for found in types) and (zone := _shared_zone(values)):
        micros = [value and round(seconds_of(value) * 1e6) for value in values]
        return pl.Series(micros).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    if types != {str}:
        values = [_text(name, index, value) for index, value in enumerate(values)]
    try:
        return pl.Series(values, dtype=pl.String)
    except UnicodeError, TypeError:
        # JSON can spell half of a surrogate pair, which no file can store.
        index = next(
            i for i, v in enumerate(values) if v and v.encode(errors="ignore").decode() != v
        )
        raise error_at(index, name, "the text is not valid Unicode; correct the cell") from None


def _text(name: str, index: int, value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if _is_number(type(value)):
        with suppress(OverflowError):
            if not math.isfinite(value):
                return str(float(value))
            return str(int(value)) if value == int(value) else neutral(float(value))
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, date | time):
        return value.isoformat()
    problem = f"{show(value)} is not a number, a date or text; give one plain value per cell"
    raise error_at(index, name, problem)


def _has_long_integers(values: Sequence[Any], floats: NDArray[np.float64]) -> bool:
    long = np.flatnonzero(np.abs(floats) >= LONG).tolist()
    return any(isinstance(values[index], Integral | Decimal) for index in long)


def _as_duration(value: timedelta | time | None) -> timedelta | None:
    return datetime.combine(date.min, value) - datetime.min if isinstance(value, time) else value


def _shared_zone(moments: Sequence[datetime | None]) -> str | None:
    """The name of the one time zone that they are all in."""
    names = {getattr(moment.tzinfo, "key", None) for moment in moments if moment is not None}
    return names.pop() if len(names) == 1 else None


def _is_number(found: type) -> bool:
    # NumPy counts a duration as an integer, whatever its unit.
    return issubclass(found, Real | Decimal) and not issubclass(found, bool | np.timedelta64)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and value != value
