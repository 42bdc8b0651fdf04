"""One column of any source, typed by what its cells hold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.messages import PlacedError, error_at, show

# "other" is a mixture of kinds, or a type that has no kind yet, such as a date.
Kind = Literal["number", "boolean", "text", "other"]
_LARGEST_FLOAT = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    # Numbers have a numeric dtype, with NaN for missing. Booleans are bool, or floats when some
    # are missing. Other kinds are objects, with None for missing.
    values: NDArray[Any]
    # The cells as written, where reading them as numbers would lose something.
    spelling: NDArray[np.object_] | None = None
    # Set for a frame's categorical type, whose values are names even if they look like numbers.
    categorical: bool = False

    def missing(self) -> NDArray[np.bool_]:
        absent: NDArray[np.bool_] = (
            np.equal(self.values, np.array(None))
            if self.values.dtype == object
            else self.values != self.values
        )
        return absent

    def cell(self, index: int) -> object:
        return bool(self.values[index]) if self.kind == "boolean" else self.values[index]

    def numbers(self, remedy: str, *, booleans: bool | None = None) -> NDArray[Any]:
        """The values as numbers, or an error at the first cell that is not one.

        `booleans` says whether they count as 0 and 1; by default, only in a column of nothing else.
        """
        if self.kind == "boolean" and booleans is False:
            raise self._not_a_number(int(self.missing().argmin()), remedy)
        if self.kind in ("number", "boolean"):
            return self.values
        accepted = ("number", "boolean") if booleans else ("number",)
        for index, cell in enumerate(self.values):
            if cell is not None and kind_of(cell) not in accepted:
                raise self._not_a_number(index, remedy)
        return self.values.astype(np.float64)

    def _not_a_number(self, index: int, remedy: str) -> PlacedError:
        return error_at(index, self.name, f"{show(self.cell(index))} is not a number; {remedy}")


def kind_of(cell: object) -> Kind:
    if isinstance(cell, int) and abs(cell) > _LARGEST_FLOAT:
        return "other"
    return _kind_of_type(type(cell))


def _kind_of_type(cell_type: type) -> Kind:
    if issubclass(cell_type, bool | np.bool_):
        return "boolean"
    # NumPy counts a duration as an integer, whatever its unit.
    if issubclass(cell_type, Real | Decimal) and not issubclass(cell_type, np.timedelta64):
        return "number"
    return "text" if issubclass(cell_type, str) else "other"


def column_from_array(name: str, values: NDArray[Any]) -> Column:
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return Column(name, "boolean" if values.dtype == bool else "number", values)
    # tolist() would turn nanosecond dates into plain integers.
    return column_from_cells(name, list(values) if values.dtype.kind in "mM" else values.tolist())


def column_from_cells(name: str, cells: Sequence[Any]) -> Column:
    """Types a column of Python values. Nothing is converted from one kind to another."""
    types = set(map(type, cells))
    kinds = {_kind_of_type(cell_type) for cell_type in types - {NoneType}}
    if kinds <= {"number"}:
        whole = bool(types) and all(issubclass(cell_type, Integral) for cell_type in types)
        # A float would merge large whole numbers, which as classes must stay apart.
        for dtype in (np.int64, np.uint64) if whole else ():
            with suppress(OverflowError):
                return Column(name, "number", np.array(cells, dtype))
        with suppress(OverflowError):
            values = np.array(cells, np.float64)
            spelling = np.array(list(map(str, cells)), object) if whole else None
            return Column(name, "number", values, spelling)
    if kinds == {"boolean"}:
        return Column(name, "boolean", np.array(cells, np.float64 if NoneType in types else bool))
    if float in types and any(map(_is_nan, cells)):
        return column_from_cells(name, [None if _is_nan(cell) else cell for cell in cells])
    values = np.fromiter(cells, object, len(cells))
    return Column(name, "text" if kinds == {"text"} else "other", values)


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float) and cell != cell
