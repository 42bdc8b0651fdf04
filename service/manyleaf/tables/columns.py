"""One column of any source: its kind, and its cells as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.tables import time_zones
from manyleaf.tables.conventions import Conventions, not_a
from manyleaf.tables.dates import SECONDS_A_DAY, dates_from_numbers, offsets_of_numbers
from manyleaf.tables.dictionary import UNSEEN, Dictionary, word_of
from manyleaf.tables.durations import SECONDS
from manyleaf.tables.messages import CellError, PlacedError, error_at, show
from manyleaf.tables.numerals import has_long_numbers
from manyleaf.tables.schema import FeatureKind
from manyleaf.tables.table import Cells

if TYPE_CHECKING:
    import polars as pl

    from manyleaf.tables.text import Text

# "nested" is lists, records or bytes, which no model reads.
Storage = Literal["number", "boolean", "date", "time", "text", "nested"]


class Values(NamedTuple):
    """A column's different cells as Python values, and each row's place among them."""

    distinct: list[Any]
    places: NDArray[Any]


@dataclass
class Column:
    name: str
    cells: Cells
    conventions: Conventions
    # The unit that its numbers had in training; None in training itself.
    trained_unit: str | None = None
    _text: Text | None = None

    def __post_init__(self) -> None:
        self.storage = _storage(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def series(self) -> pl.Series:
        import polars as pl

        if isinstance(self.cells, np.ndarray):
            return pl.Series(self.cells, nan_to_null=True)
        return self.cells.cast(pl.String) if self.storage == "text" else self.cells

    @property
    def text(self) -> Text:
        from manyleaf.tables.text import Text

        self._text = self._text or Text(self.name, self.series, self.conventions, self.trained_unit)
        return self._text

    @property
    def unit(self) -> str:
        """Of the cells as numbers."""
        if self.storage == "text":
            return self.text.quantities.unit
        return SECONDS if self.storage == "time" or self._type == "Duration" else ""

    @property
    def time_zone(self) -> str | None:
        """The zone that the column's own type names."""
        return getattr(self.cells.dtype, "time_zone", None)

    @property
    def levels(self) -> list[str]:
        """The categories that the column's own type declares, if it puts them in order."""
        levels = getattr(self.cells.dtype, "categories", None)
        return list(levels) if levels is not None and self._type == "Enum" else []

    @property
    def _type(self) -> str:
        return type(self.cells.dtype).__name__

    @property
    def holds_floats(self) -> bool:
        return self._type.startswith("Float")

    @property
    def fits_float32(self) -> bool:
        if isinstance(self.cells, np.ndarray):
            return bool(np.can_cast(self.cells.dtype, np.float32))
        return str(self.cells.dtype) in ("Float32", "Boolean", "Int8", "UInt8", "Int16", "UInt16")

    def infer(self, *, strict: bool = True) -> tuple[FeatureKind, NDArray[Any] | None]:
        """The kind that the cells suggest, and their numbers unless it is a category.

        When strict, a few words among numbers or dates are an error.
        """
        if self.storage == "nested":
            raise self._nested()
        if self.storage != "text":
            return self.storage, self.read(self.storage)
        kind, values = self.text.infer(strict=strict)
        return kind, None if values is None else self._masked(values, kind)

    def read(self, kind: FeatureKind) -> NDArray[Any]:
        """The cells as a kind other than category. NaN is missing."""
        if self.storage == "nested":
            raise self._nested()
        if kind == "number" and self.conventions.booleans_are_numbers and self._is_boolean():
            return self._masked(self.read("boolean"), kind)
        if self.storage == "text":
            return self._masked(self.text.read(kind), kind)
        values = self._masked(_numbers(self.cells, self.storage), self.storage)
        converted: NDArray[Any]
        match self.storage, kind:
            case stored, wanted if stored == wanted or (stored, wanted) == ("number", "boolean"):
                return values
            case "boolean", "number" if self.conventions.origin in ("typed", "python"):
                return values
            case "time", "number" if self.trained_unit in (None, SECONDS):
                return values
            case "number", "time" if self._type == "Duration":
                return values
            case "date", "time":
                return np.asarray(values % SECONDS_A_DAY)
            case "number", "date":
                converted = dates_from_numbers(values)
            case _:
                converted = np.full(len(values), np.nan)
        if (lost := np.isnan(converted) & ~np.isnan(values)).any():
            index = int(lost.argmax())
            raise error_at(index, self.name, not_a(kind, show(self.cells[index])))
        return converted

    @cached_property
    def offsets(self) -> Floats | None:
        """Each date's or time's offset from UTC; NaN where it has none. None if none can have."""
        if self.storage == "text":
            return self.text.offsets()
        if self.storage == "number":
            return offsets_of_numbers(_numbers(self.cells, "number"))
        if self.time_zone is None:
            return None
        return time_zones.offsets_in(self.time_zone, _numbers(self.cells, "date"))

    def on_clock(self, instants: Floats, kind: FeatureKind, zones: Sequence[str]) -> Floats:
        """What `read` gave, which is in UTC where a cell has an offset, as local time."""
        if kind == "date" and len(zones) != 1 and self.conventions.time_zones is not None:
            zones = self.conventions.time_zones
        if kind not in ("date", "time") or zones == time_zones.UTC or self.offsets is None:
            return instants
        offsets = time_zones.local_offsets(zones, self.offsets, instants)
        if (unknown := np.isnan(offsets)).any():
            row = int(unknown.argmax())
            problem = time_zones.unknown_local_time(show(self.cells[row]), zones)
            raise error_at(row, self.name, problem)
        return instants + offsets if kind == "date" else (instants + offsets) % SECONDS_A_DAY

    def amounts(self) -> NDArray[Any]:
        """The cells as numbers. A column of nothing but booleans counts as 0 and 1."""
        return self.read("boolean" if self._is_boolean() else "number")

    def _is_boolean(self) -> bool:
        return self.storage == "boolean" or (self.storage == "text" and self.text.is_boolean())

    def values(self) -> Values:
        if self.storage == "nested":
            raise self._nested()
        if isinstance(self.cells, np.ndarray):
            return _array_values(self.cells)
        if self.storage == "text":
            from manyleaf.tables.text import distinct

            words, places = self._text.distinct() if self._text else distinct(self.series)
            return Values(words.to_list(), places)
        cells = self.cells
        if self.storage == "number":
            numbers = _numbers(cells, "number")
            if cells.dtype.is_decimal() and has_long_numbers(numbers):
                cells = _as_integers(cells)
            # NumPy has made floats of whole numbers with gaps, and of those over 64 bits.
            if not (cells.dtype.is_integer() and numbers.dtype.kind == "f"):
                return _array_values(numbers)
        ranks = cells.rank("dense").fill_null(0)
        return Values([None, *cells.drop_nulls().unique().sort()], ranks.to_numpy())

    def positions(self, dictionary: Dictionary, values: Values) -> tuple[NDArray[Any], int]:
        """Each cell's place in a dictionary or else NaN, and how many cells it has never seen."""
        found: list[float] = []
        try:
            found += map(dictionary.__getitem__, values.distinct)
        except CellError as error:
            row = int(np.argmax(values.places == len(found)))
            raise error_at(row, self.name, str(error)) from None
        codes: NDArray[Any] = np.array(found, np.float32 if len(dictionary) < 2**24 else np.float64)
        unseen = np.zeros(len(codes), bool)
        for index in np.flatnonzero(np.isnan(codes)).tolist():
            word = word_of(values.distinct[index])
            unseen[index] = found[index] is UNSEEN and not self.conventions.is_marker(word)
        count = np.count_nonzero(unseen[values.places]) if unseen.any() else 0
        return codes.take(values.places), int(count)

    def _masked(self, numbers: NDArray[Any], kind: FeatureKind) -> NDArray[Any]:
        by_kind = {
            "number": self.conventions.missing_numbers,
            "date": self.conventions.missing_dates,
        }
        if not (markers := by_kind.get(kind)):
            return numbers
        compared = self.conventions.as_compared(numbers)
        # A marker such as -999.9 is rounded in a column of float32.
        with np.errstate(over="ignore"):
            typed = np.array(markers, compared.dtype if compared.dtype.kind == "f" else np.float64)
        return np.where(np.isin(compared, typed), np.nan, numbers)

    def _nested(self) -> PlacedError:
        problem = "it holds lists, records or bytes; give one plain value per cell"
        return error_at(None, self.name, problem)


def _storage(cells: Cells) -> Storage:
    if isinstance(cells, np.ndarray):
        return "boolean" if cells.dtype == bool else "number"
    if cells.dtype.is_numeric():
        return "number"
    storages: dict[str, Storage] = {
        "Null": "number",
        "Duration": "number",
        "Boolean": "boolean",
        "Date": "date",
        "Datetime": "date",
        "Time": "time",
        "String": "text",
        "Categorical": "text",
        "Enum": "text",
    }
    return storages.get(type(cells.dtype).__name__, "nested")


def _numbers(cells: Cells, storage: Storage) -> NDArray[Any]:
    if isinstance(cells, np.ndarray):
        return cells
    import polars as pl

    if cells.dtype == pl.Date:
        return (cells.to_physical().cast(pl.Float64) * SECONDS_A_DAY).to_numpy()
    if storage == "time":
        return np.asarray((cells.to_physical() // 1000).to_numpy() / 1e6)
    if storage == "date":
        return np.asarray(cells.dt.epoch("us").to_numpy() / 1e6)
    if isinstance(cells.dtype, pl.Duration):
        per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[cells.dtype.time_unit]
        return np.asarray(cells.to_physical().to_numpy() / per_second)
    if cells.dtype.is_decimal():
        # Through text, the float is the one that a CSV file of the same table gives.
        cells = cells.cast(pl.String)
    native = cells.dtype.is_float() or (cells.dtype.is_integer() and "128" not in str(cells.dtype))
    return (cells if native else cells.cast(pl.Float64)).to_numpy()


def _as_integers(decimals: pl.Series) -> pl.Series:
    import polars as pl

    integers = decimals.cast(pl.Int128)
    return integers if (integers == decimals).all() else decimals


def _array_values(cells: NDArray[Any]) -> Values:
    # Labels have two values, which need no sort.
    if len(cells) and (low := cells.min()) < (high := cells.max()):
        is_high = cells == high
        if (is_high | (cells == low)).all():
            return Values([low.item(), high.item()], is_high.view(np.uint8))
    distinct, places = np.unique(cells, return_inverse=True)
    if cells.dtype.kind == "f" and cells.itemsize < 8:
        # As float32, 0.1 would be named 0.10000000149011612.
        distinct = np.where(
            distinct == np.rint(distinct), distinct, distinct.astype(str).astype(float)
        )
    return Values(distinct.tolist(), places)
