"""What one table's cells mean: its missing markers, decimal mark and order of day and month."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.threads import available_threads
from manyleaf.tables.dates import date_readings
from manyleaf.tables.numerals import DecimalMark, readings
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.schema import Spelling
from manyleaf.tables.time_zones import AS_WRITTEN

# In text, every cell is a string and its type must be guessed. JSON has types, but people quote.
Origin = Literal["text", "json", "typed", "python"]

# Missing in any column.
MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "?", "null", "NULL", "NaN", "nan", "NaT", "\\N")
# Missing, in any letter case, where no word is expected. "None" and "-" can be categories.
_GAPS = (
    *("none", "nil", "missing", "n.a.", "#na", "-nan", ".", "..", "-", "--", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#\u00a1valor!", "#\u00a1div/0!"),
)
BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso"), 0.0),
}
_ROWS_FOR_THREADS = 200_000
# Each thread holds a few copies of its column.
_MOST_THREADS = 4
_SHORT_CODE = re.compile("[A-Z]{2,5}").fullmatch


class _UndecidedError(Exception):
    """The column reads two ways, and the table's other columns may yet show which is meant."""


@dataclass
class Choice[Way]:
    """One habit of writing that a table can have in either of two ways."""

    option: Way | None
    # The table's way if no column shows it.
    default: Way | None
    shown: set[Way] = field(default_factory=set)
    # A column keeps its way from batch to batch.
    by_column: dict[str, Way] = field(default_factory=dict)
    waiting: bool = False

    def allowed(self, column: str, ways: Sequence[Way]) -> Sequence[Way]:
        way = self.by_column.get(column, self.option)
        return ways if way is None else [way]

    def show(self, column: str, way: Way) -> None:
        self.shown.add(way)
        self.by_column[column] = way

    def guess(self, column: str, fallback: Way | None) -> Way | None:
        """The way for a column that reads both ways."""
        if self.waiting:
            raise _UndecidedError
        way = self.usual() if self.shown else fallback
        if way is not None:
            self.by_column[column] = way
        return way

    def usual(self) -> Way | None:
        if self.option is not None or len(self.shown) > 1:
            return self.option
        return next(iter(self.shown), self.default)


class Conventions:
    def __init__(
        self,
        options: ReadOptions | None,
        trained: Spelling,
        origin: Origin = "python",
        *,
        for_model: bool = False,
    ) -> None:
        """In rows `for_model`, no cell may change how another is read."""
        options = options or ReadOptions()
        self.origin, self.for_model = origin, for_model
        # As a feature has them, if the option was given.
        zone = options.time_zone
        self.time_zones = None if zone is None else () if zone == AS_WRITTEN else (zone,)
        self._trained = trained
        self.booleans_are_numbers = trained.imported
        # For a file that is not Unicode.
        self.encoding = options.encoding or trained.encoding
        self._separator: str | None = None
        self._suggests_comma = False
        # R quotes all text, and leaves a missing NA bare.
        self.na_is_bare = False
        self.decimal: Choice[DecimalMark] = Choice(options.decimal, trained.decimal)
        self.day_first: Choice[bool] = Choice(options.day_first, trained.day_first)
        self._defaults = trained.default_missing
        self._own = tuple(dict.fromkeys(m.strip() for m in (*trained.missing, *options.missing)))
        self.markers = {"", *self._own, *(MARKERS if self._defaults else ())}
        self.gaps = {word.lower() for word in (*self.markers, *(_GAPS if self._defaults else ()))}
        values = (readings(marker) for marker in self._own)
        self.missing_numbers = [next(iter(found.values())) for found in values if found]
        moments = (set(date_readings(marker).values()) for marker in self._own)
        self.missing_dates = [found.pop() for found in moments if len(found) == 1]

    def note_separator(self, separator: str | None, *, bare_commas: bool) -> None:
        """A file of one column has none, but may have commas outside quotes."""
        self._separator = separator
        self._suggests_comma = separator == ";" or bare_commas
        if separator == ",":
            self.decimal.default = "."

    def likely_decimal(self, written: DecimalMark, *, plain: bool) -> DecimalMark | None:
        """The decimal mark for 1.234 or 1,234 when no cell shows it. None is too unsure.

        `plain` says that the column has no cell such as 987 to make 1.234 a whole number.
        """
        trained = self._trained.decimal
        alike = self._separator == self._trained.separator
        if self._separator == ",":
            return "," if trained == "," and (alike or written == ",") else "."
        if self._suggests_comma:
            return None if (written, trained) == (",", ".") and not alike else trained
        return trained or ("." if plain else None)

    def as_compared(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Numbers as they are compared with the markers: by XGBoost, as float32."""
        if "XGBoost" not in self._trained.libraries:
            return numbers
        with np.errstate(over="ignore"):
            return numbers.astype(np.float32)

    def lone_decimal(self, written: DecimalMark) -> DecimalMark | None:
        """The decimal mark for 1.234 or 1,234 if it were the only cell."""
        return self.decimal.option or self.likely_decimal(written, plain=written == ".")

    def is_marker(self, word: str) -> bool:
        """Whether a category's cell is missing."""
        if word in self.markers:
            return True
        return bool(self.missing_numbers) and readings(word).get(".") in self.missing_numbers

    def categories_among(self, words: Collection[str]) -> set[str]:
        """The words that are not markers. Beside codes such as EU or ZA, NA is a place."""
        kept = set(words) - self.markers
        if self.missing_numbers:
            kept = {word for word in kept if not self.is_marker(word)}
        codes = len(kept) > 1 and all(map(_SHORT_CODE, kept)) and 2 in map(len, kept)
        is_marker = self.na_is_bare or "NA" in self._own or kept == {"YES", "NO"}
        if codes and "NA" in words and not is_marker:
            kept.add("NA")
        return kept

    def each[Result](
        self, total: int, read: Callable[[int], Result], rows: int = 0
    ) -> list[Result]:
        """Reads columns by index, leaving the ambiguous ones until the others have been seen.

        Columns of many rows are read by several threads, which changes no result or error.
        """

        def attempt(index: int) -> Result | _UndecidedError:
            try:
                return read(index)
            except _UndecidedError as undecided:
                return undecided

        self.decimal.waiting = self.day_first.waiting = True
        try:
            if rows < _ROWS_FOR_THREADS:
                results = list(map(attempt, range(total)))
            else:
                with ThreadPoolExecutor(min(available_threads(), _MOST_THREADS)) as pool:
                    results = list(pool.map(attempt, range(total)))
        finally:
            self.decimal.waiting = self.day_first.waiting = False
        return [
            read(index) if isinstance(result, _UndecidedError) else result
            for index, result in enumerate(results)
        ]

    def spelling(self, unnamed_columns: int | None) -> Spelling:
        return Spelling(
            missing=self._own,
            default_missing=self._defaults,
            separator=self._separator,
            decimal=self.decimal.usual(),
            day_first=self.day_first.usual(),
            encoding=self.encoding,
            unnamed_columns=unnamed_columns,
        )


def not_a(kind: str, shown: str, unit: str = "") -> str:
    """The problem with a cell that does not fit its column."""
    example = {
        "number": f"a number in {unit}" if unit else "a number",
        "boolean": "true or false",
        "category": "text or a number",
        "date": "a date such as 2024-01-31",
        "time": "a time such as 13:45",
    }[kind]
    return (
        f"{shown} is not a {kind}; write {example}, or if it is missing leave the cell empty "
        "(null in JSON) or list it in missing"
    )


def against_training(kind: str, shown: str) -> str:
    """The problem with a cell that the model would read one way, and its neighbours another."""
    habit, option = (
        ("decimal mark", "decimal") if kind == "number" else ("order of day and month", "day_first")
    )
    return (
        f"{shown} can be read two ways, and the other cells do not have the model's {habit}; "
        f"write them all as in training, or for a file set {option}"
    )


def two_readings(kind: str, shown: str) -> str:
    if kind == "number":
        return (
            f'{shown} may have a decimal mark or a thousands separator; set decimal to "." or ","'
        )
    return f"{shown} may have the day or the month first; set day_first, or write it as 2024-01-31"
