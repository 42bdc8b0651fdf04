"""A column of text as numbers, booleans, dates or times, with no Python per cell."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.tables import dates, durations, numerals
from manyleaf.tables.conventions import (
    BOOLEAN_WORDS,
    Choice,
    Conventions,
    against_training,
    not_a,
    two_readings,
)
from manyleaf.tables.messages import PlacedError, error_at, show, show_some
from manyleaf.tables.quantities import Quantities
from manyleaf.tables.schema import FeatureKind

_SAMPLE = 500
# A call to polars costs as much as Python takes for this many cells, which tells in a wide table.
_SHORT = 300
_MOST_DATE_SHAPES = 40
_YEAR_100 = -59_011_459_200
# Text that is this near to being all numbers, or all dates, has stray cells.
_FEW_WORDS = 3
_SMALL_SHARE = 0.1
_RARE_SHARE = 0.02
_MANY_VALUES = 20
# With fewer rows, real categories may well appear once each.
_ROWS_TO_JUDGE = 20


class Distinct(NamedTuple):
    values: pl.Series
    # Each row's place in `values`.
    places: NDArray[Any]


def distinct(cells: pl.Series) -> Distinct:
    """The different strings of a column. Null becomes the empty string."""
    if len(cells) <= _SHORT:
        seen: dict[str, int] = {}
        found = [seen.setdefault(cell or "", len(seen)) for cell in cells.to_list()]
        return Distinct(pl.Series(list(seen), dtype=pl.String), np.array(found, np.uint16))
    cells = cells.fill_null("")
    # When a sample has few values, it likely has them all, which saves a pass.
    values = _sample(cells, 20 * _SAMPLE).unique(maintain_order=True)
    few = len(values) <= _SAMPLE or len(cells) <= 20 * _SAMPLE
    if not few or (places := cells.cast(pl.Enum(values), strict=False)).has_nulls():
        values = cells.unique(maintain_order=True)
        places = cells.cast(pl.Enum(values))
    return Distinct(values, places.to_physical().to_numpy())


class Text:
    """Each different string is read once, unless nearly all differ."""

    def __init__(
        self, name: str, cells: pl.Series, conventions: Conventions, unit: str | None = None
    ) -> None:
        """`unit` is the one that numbers had in training."""
        self._name, self._cells, self._conventions = name, cells, conventions
        self._trained_unit = unit
        sample = _sample(cells, max(_SAMPLE, len(cells) // 100))
        varied = sample.n_unique() > 0.95 * len(sample)
        self._distinct = None if varied else distinct(cells)
        words = cells.fill_null("") if self._distinct is None else self._distinct.values
        if (words.str.len_bytes() != words.str.len_chars()).any():
            words = words.str.replace_many(numerals.ASCII_FORMS)
        words = words.str.strip_chars()
        gap = _is_among(words, conventions.gaps)
        # The places of the strings that are not missing, and those strings.
        self._filled = np.flatnonzero(~gap.to_numpy())
        self._size = len(words)
        self.words = words.filter(~gap)

    def distinct(self) -> Distinct:
        return self._distinct or distinct(self._cells)

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.words, self._trained_unit)

    def offsets(self) -> Floats | None:
        """Every row's offset from UTC, as a date or a time; NaN where none is written."""
        numbers = self.words.cast(pl.Float64, strict=False)
        has_offset = self.words.str.contains(dates.OFFSET)
        if numbers.null_count() == len(numbers) and not has_offset.any():
            return None
        offsets = dates.offsets_of_numbers(_floats(numbers))
        if has_offset.any():
            # The ends of the cells hold the offsets, and few of them differ.
            ends, places = distinct(self.words.filter(has_offset).str.tail(len("+00:00")))
            offsets[has_offset.to_numpy()] = np.array(list(map(dates.offset_seconds, ends)))[places]
        return self._spread(offsets)

    def has_many_values(self) -> bool:
        """Whether the cells differ as measurements do, and not as a few classes."""
        rows = self._rows_per_word().sum()
        return bool(self.words.n_unique() >= min(_MANY_VALUES, max(3, rows // 2 + 1)))

    def is_boolean(self) -> bool:
        return all(_is_among(w, BOOLEAN_WORDS).all() for w in (self.words.head(9), self.words))

    def is_identifier(self) -> bool:
        """Whether nearly every filled row has its own text."""
        rows = int(self._rows_per_word().sum())
        most = 0.9 * rows
        return rows >= _ROWS_TO_JUDGE and len(self.words) > most and self.words.n_unique() > most

    def read(self, kind: FeatureKind) -> Floats:
        """Every row's value, or an error at the first cell that is not of this kind."""
        values = self._values(kind)
        if kind != "number" and np.isnan(values).any():
            numbers = _floats(self.words.cast(pl.Float64, strict=False))
            gaps = np.isin(numbers, self._conventions.missing_numbers)
            if kind == "date":
                numbers = dates.dates_from_numbers(numbers)
            elif kind == "time":
                # A column of durations is a time until one of them reaches 24 hours.
                numbers = self.quantities.durations
            values = np.where(np.isnan(values), numbers, values)
            self._check(kind, np.isnan(values) & ~gaps)
            return self._spread(np.where(gaps, np.nan, values))
        self._check(kind, np.isnan(values))
        return self._spread(values)

    def infer(self, *, strict: bool = True) -> tuple[FeatureKind, Floats | None]:
        """The kind that the cells suggest, and their values unless it is a category."""
        if self.words.is_empty():
            return "number", self._spread(np.empty(0))
        if self.is_boolean():
            return "boolean", self.read("boolean")
        if self._are_codes():
            return "category", None
        kind: FeatureKind
        for kind in self._likely_kinds(_sample(self.words)):
            values = self._values(kind)
            unread = np.isnan(values)
            if not unread.any():
                return kind, self._spread(values)
            if strict and self._are_strays(unread):
                self._check(kind, unread, ". If the column holds categories, say so in kinds")
        return "category", None

    def _are_codes(self) -> bool:
        """Whether whole numbers have leading zeros, which a number would lose."""
        words = self.words
        padded = words.str.contains("^0[0-9]+$")
        if not padded.any() or words.str.contains("^-[0-9]|[0-9][.,][0-9]").any():
            return False
        if words.str.contains("^00[0-9]+$").any():
            return True
        # Among many numbers of several lengths, a rare 05 is only a way to type 5.
        rows = self._rows_per_word()
        rare = rows[padded.to_numpy()].sum() <= _RARE_SHARE * rows.sum()
        return not (rare and len(words) >= _MANY_VALUES and words.str.len_bytes().n_unique() > 1)

    def _likely_kinds(self, sample: pl.Series) -> list[FeatureKind]:
        """A quick look, so that plain words are never parsed."""
        sample = sample.filter(sample.str.contains("[0-9]|^[+-]?(?i:inf)"))
        cells = _sample(sample, 20).to_list()
        if any(numerals.split_unit(cell)[2] for cell in cells[:1]) and self.quantities.suffix:
            return ["number"] if self.has_many_values() else []
        is_timed = any(durations.reading(cell) is not None for cell in cells)
        if is_timed and self.quantities.are_durations:
            # Among a few labels, some may happen to look like durations.
            if np.isnan(self.quantities.durations).any() and not self.has_many_values():
                return []
            self._check_hours_come_first()
            return ["number"]
        shapes: dict[FeatureKind, Callable[[str], object]] = {
            "number": numerals.readings,
            "date": partial(dates.date_format, day_first=True),
            "time": dates.time_format,
        }
        return [kind for kind, fits in shapes.items() if any(map(fits, cells))]

    def _check_hours_come_first(self) -> None:
        """Among race times such as 1:02:10, 45:30 is minutes."""
        words = self.words
        short = words.str.contains("^(?:2[4-9]|[3-5][0-9]):[0-9]{2}$")
        hours = words.str.extract("^([0-9]{1,9}):[0-9]{2}:").cast(pl.Int64).drop_nulls()
        if short.any() and len(hours) and (hours < 24).all():
            problem = "may be hours and minutes, or minutes and seconds; write it as 0:45:30"
            raise self._error(short.to_numpy(), lambda shown: f"{shown} {problem}")

    def _are_strays(self, unread: NDArray[np.bool_]) -> bool:
        rows = self._rows_per_word()
        share = rows[unread].sum() / rows.sum()
        few = self.words.filter(unread).n_unique() <= _FEW_WORDS
        many_values = self.words.filter(~unread).n_unique() >= _MANY_VALUES
        return bool(share <= _SMALL_SHARE or (few and (share <= 0.5 or many_values)))

    def _rows_per_word(self) -> NDArray[Any]:
        if self._distinct is None:
            return np.ones(len(self.words), np.intp)
        return np.bincount(self._distinct.places, minlength=self._size)[self._filled]

    def _values(self, kind: FeatureKind) -> Floats:
        """For each of `words`; NaN where it is not of this kind."""
        words, conventions = self.words, self._conventions
        if words.is_empty():
            return np.empty(0)
        if kind == "boolean":
            values, places = distinct(words)
            found = [BOOLEAN_WORDS.get(word.lower(), np.nan) for word in values]
            return np.asarray(np.array(found, np.float64).take(places))
        if kind == "time":
            return _moments(words, dates.time_format, clock=True) % dates.SECONDS_A_DAY
        if kind == "date":

            def in_order(day_first: bool) -> Floats:
                return _moments(words, partial(dates.date_format, day_first=day_first))

            if not words.str.contains("^(?:[A-Za-z]+,? )?[0-9]{1,2}[-/][0-9]").any():
                return in_order(True)
            order = conventions.day_first
            alone = dict.fromkeys((True, False), order.default)
            return self._either(kind, order, in_order, order.default, alone)
        numbers = self._numbers(self.quantities.bare)
        if self.quantities.unit != durations.SECONDS:
            return numbers
        if self._trained_unit is None and not self.quantities.suffix:
            # Beside 45:00:00, a bare 5 may be hours.
            numbers = np.where(numbers == 0, 0, np.nan)
        return np.where(np.isnan(numbers), self.quantities.durations, numbers)

    def _numbers(self, bare: pl.Series) -> Floats:
        conventions = self._conventions
        if not bare.str.contains("[.,]").any():
            return _numbers(bare, ".")
        pattern = r"^[^,]*\.[^,]*$" if conventions.origin == "text" else "^[^,]*$"
        likely = conventions.likely_decimal(
            "," if bare.str.contains(",", literal=True).any() else ".",
            plain=bare.str.contains(pattern).all(),
        )
        alone = {mark: conventions.lone_decimal(mark) for mark in numerals.PATTERNS}
        return self._either("number", conventions.decimal, partial(_numbers, bare), likely, alone)

    def _either[Way](
        self,
        kind: str,
        choice: Choice[Way],
        read: Callable[[Way], Floats],
        fallback: Way | None,
        alone: Mapping[Way, Way | None],
    ) -> Floats:
        """The reading that fits more cells. A tie goes to the table's habit, or is an error.

        `alone` has each way, and how a lone cell that may have been written so would be read.
        """
        read = cache(read)
        way = self._best_way(kind, choice, list(alone), read, fallback)
        values = read(way)
        if self._conventions.for_model and choice.option is None:
            for written, usual in alone.items():
                if usual is None or usual == way:
                    continue
                changed = (values < read(usual)) | (values > read(usual))
                if isinstance(written, str):
                    changed &= self.words.str.contains(written, literal=True).to_numpy()
                if changed.any():
                    raise self._error(changed, partial(against_training, kind))
        return values

    def _best_way[Way](
        self,
        kind: str,
        choice: Choice[Way],
        ways: list[Way],
        read: Callable[[Way], Floats],
        fallback: Way | None,
    ) -> Way:
        unread = {way: np.isnan(read(way)).sum() for way in choice.allowed(self._name, ways)}
        best, *others = sorted(unread, key=unread.__getitem__)
        if not others:
            return best
        if unread[best] < unread[others[0]]:
            if not unread[best]:
                choice.show(self._name, best)
            return best
        differ = read(best) != read(others[0])
        if unread[best] or not differ.any():
            return best
        if (way := choice.guess(self._name, fallback)) is None:
            raise self._error(differ, partial(two_readings, kind))
        return way

    def _check(self, kind: str, unread: NDArray[np.bool_], advice: str = "") -> None:
        if not unread.any():
            return
        word = self.words[int(unread.argmax())]
        unit = self.quantities.unit if kind == "number" else ""
        if kind == "number" and len(units := self.quantities.written_units) > 1:
            advice = f". The column's cells have different units: {show_some(units)}"
        elif kind == "number" and len(numerals.readings(word, unit)) == 1:
            advice = ". The column's other cells, or the decimal option, have another decimal mark"
        if kind == "date" and len(dates.date_readings(word)) == 1:
            advice = ". Other cells have day and month in the other order; see day_first"
        raise self._error(unread, lambda shown: not_a(kind, shown, unit) + advice)

    def _error(self, faulty: NDArray[np.bool_], problem: Callable[[str], str]) -> PlacedError:
        row = int(np.argmax(self._spread(faulty) == 1))
        return error_at(row, self._name, problem(show(numerals.without_neutral(self._cells[row]))))

    def _spread(self, values: NDArray[Any]) -> Floats:
        spread = np.full(self._size, np.nan)
        spread[self._filled] = values
        return spread if self._distinct is None else spread.take(self._distinct.places)


def _sample(cells: pl.Series, size: int = _SAMPLE) -> pl.Series:
    return cells if len(cells) <= size else cells.gather_every(len(cells) // size).head(size)


def _is_among(words: pl.Series, lowercase: Collection[str]) -> pl.Series:
    if len(words) <= _SHORT:
        found = [word.lower() in lowercase for word in words.to_list()]
        return pl.Series(found, dtype=pl.Boolean)
    # Lowering is the slow part, and most columns have no cell that is short enough.
    short = words.str.len_bytes() <= max(len(word.encode()) for word in lowercase)
    return words.str.to_lowercase().is_in(list(lowercase)) if short.any() else short


def _floats(numbers: pl.Series) -> Floats:
    return numbers.cast(pl.Float64).to_numpy()


def _numbers(words: pl.Series, mark: numerals.DecimalMark) -> Floats:
    fits = words.str.contains(numerals.PATTERNS[mark])
    if words.str.contains(numerals.GROUP_MARKS[mark]).any():
        words = words.str.replace_all(numerals.GROUP_MARKS[mark], "")
    if mark == ",":
        words = words.str.replace(",", ".", literal=True)
    return np.where(fits.to_numpy(), _floats(words.cast(pl.Float64, strict=False)), np.nan)


def _moments(
    words: pl.Series, format_of: Callable[[str], str | None], *, clock: bool = False
) -> Floats:
    def parse(cells: pl.Series) -> Floats:
        if (layout := format_of(cells[0])) is None:
            return np.full(len(cells), np.nan)
        if clock:
            cells, layout = "1970-01-01 " + cells, f"%Y-%m-%d {layout}"
        layout = layout.replace("%z", "%#z")
        parsed = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
        if "%y" in layout:
            parsed = parsed.dt.offset_by("-100y").zip_with(
                parsed.dt.year() > dates.LAST_SHORT_YEAR, parsed
            )
        return _floats(parsed.to_physical()) / 1e6

    # Most columns have one format. But %Y would take the 24 of another for the year 24.
    seconds = parse(words)
    rest = np.flatnonzero(~(seconds >= _YEAR_100))
    if len(rest):
        seconds[rest] = np.nan
        shapes = words.gather(rest).str.replace_all("[0-9]", "9").alias("shape")
        shapes = shapes.str.replace_all("[A-Za-z]{4,}", "word").str.replace_all(
            "[A-Z][a-z]{2}", "W"
        )
        groups = pl.DataFrame({"shape": shapes, "place": rest}).group_by("shape").agg("place")
        for places in groups.top_k(_MOST_DATE_SHAPES, by=pl.col("place").list.len())["place"]:
            seconds[places.to_numpy()] = parse(words.gather(places))
    return seconds
