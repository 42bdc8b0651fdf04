"""Learns a training table's features: their kinds and categories, and which to leave out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.errors import InputError
from manyleaf.tables import spill, time_zones
from manyleaf.tables.columns import Column, Values
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.dates import SECONDS_A_DAY, are_numbered_days, dates_from_numbers, is_date_name
from manyleaf.tables.dictionary import plain_spelling, word_of
from manyleaf.tables.limits import Limits
from manyleaf.tables.matrix import Matrix, float_type
from manyleaf.tables.messages import error_at, show, show_some
from manyleaf.tables.numerals import has_long_numbers
from manyleaf.tables.options import KindOption
from manyleaf.tables.schema import Feature, FeatureKind
from manyleaf.tables.table import Cells, LargeTable, Table

NO_NAME = "it has no name, like a saved row index"
_IDENTIFIER = "nearly every row has its own text, like an identifier or free text"
_MOST_DISTINCT = 0.9
_LEAST_ROWS = 20
_HAS_DIGIT = re.compile("[0-9]").search
_LONG_CODE = re.compile("[+-]?[0-9]{16,100}").fullmatch
_WHOLE_AS_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0").fullmatch


class Learned(NamedTuple):
    feature: Feature
    values: NDArray[Any]


def learn_features(
    table: Table,
    positions: Sequence[int],
    kinds: Mapping[int, KindOption],
    conventions: Conventions,
    limits: Limits,
    *,
    keep_all: bool,
) -> tuple[dict[int, Feature], Matrix, dict[int, str]]:
    """The features by position, their matrix, and why the other positions were left out."""

    def column(position: int, read: Callable[[int], Cells]) -> Column:
        return Column(table.names[position], read(position), conventions)

    def dtype_for(columns: Iterable[Column]) -> DTypeLike:
        may_have_dates = kinds or any(is_date_name(table.names[p]) for p in positions)
        return np.float64 if may_have_dates else float_type(columns)

    shape, matrix = (table.rows, len(positions)), table.matrix
    held: dict[int, Column] = {}
    if isinstance(table, LargeTable):
        matrix = spill.on_disk(shape, dtype_for(column(p, table.read_empty) for p in positions))
    else:
        held = {position: column(position, table.read) for position in positions}
        if matrix is None:
            matrix = np.empty(shape, dtype_for(held.values()), order="F")

    def learn(index: int) -> Feature | str:
        position = positions[index]
        kind, categorical = kinds.get(position), position in table.categorical
        own = held[position] if position in held else column(position, table.read)
        learned = learn_feature(own, kind, limits, keep=keep_all, categorical=categorical)
        held.pop(position, None)
        if isinstance(learned, str):
            return learned
        matrix[:, index] = learned.values
        return learned.feature

    results = conventions.each(len(positions), learn, table.rows)
    found = {index: result for index, result in enumerate(results) if isinstance(result, Feature)}
    left_out = {positions[i]: result for i, result in enumerate(results) if isinstance(result, str)}
    if not found:
        position, reason = min(left_out.items())
        raise InputError(
            f"no column is left to learn from. Column {show(table.names[position])} is left out: "
            f"{reason}; add other columns, or list it in features"
        )
    for place, index in enumerate(found):
        if place != index:
            matrix[:, place] = matrix[:, index]
    features = {positions[index]: feature for index, feature in found.items()}
    return features, matrix[:, : len(found)], left_out


def learn_feature(
    column: Column, given: KindOption | None, limits: Limits, *, keep: bool, categorical: bool
) -> Learned | str:
    """A feature and its numbers, or else the reason to leave the column out."""
    name = column.name
    # JSON can spell half of a surrogate pair, which no file can store.
    if name.encode(errors="replace").decode() != name:
        raise error_at(None, name, "the name is not valid Unicode; rename the column")
    keep = keep or given is not None
    if column.storage == "nested" and not keep:
        return "it holds lists, records or bytes"
    kind, values = read_as(column, given or ("category" if categorical else None))
    if values is None:
        return _learn_categories(column, limits, keep=keep)
    if kind == "number" and _are_long_codes(column, values):
        if given is not None:
            problem = "its whole numbers are too long for a float; set its kind to category"
            raise error_at(None, name, problem)
        return _learn_categories(column, limits, keep=True)
    # A Python caller's columns of numbers all count, so that an array can stand for the frame.
    keep = keep or (column.conventions.origin == "python" and column.storage != "text")
    if not keep and _is_empty(values):
        return "it is empty"
    if kind in ("date", "time"):
        zones = _time_zones(column, kind, values)
        feature = Feature(name=name, kind=kind, time_zones=zones)
        return Learned(feature, column.on_clock(values, kind, zones))
    unit = column.unit if kind == "number" else ""
    return Learned(Feature(name=name, kind=kind, unit=unit), values)


def read_as(column: Column, given: KindOption | None) -> tuple[FeatureKind, NDArray[Any] | None]:
    """A column's kind, and its numbers unless it is a category."""
    if given is None:
        found, values = column.infer()
        if found == "number" and values is not None and are_numbered_days(column.name, values):
            return "date", dates_from_numbers(values)
        return found, values
    if given == "category":
        return given, None
    kind: FeatureKind = "date" if given == "datetime" else given
    # People call a timestamp a time.
    if kind == "time" and column.infer(strict=False)[0] in ("date", "number"):
        kind = "date"
    return kind, column.read(kind)


def _are_long_codes(column: Column, numbers: NDArray[Any]) -> bool:
    """Whether floats would merge ids. Nanoseconds and serial numbers, of which each row has its
    own, can spare their last digits."""
    if column.holds_floats or not has_long_numbers(numbers):
        return False
    filled = numbers[numbers == numbers].astype(np.float64)
    most = _MOST_DISTINCT * len(filled) if len(filled) >= _LEAST_ROWS else np.inf
    if len(np.unique(filled)) > most:
        return False
    codes = {int(word) for word in map(word_of, column.values().distinct) if _LONG_CODE(word)}
    return len(set(map(float, codes))) < len(codes) <= most


def _time_zones(column: Column, kind: FeatureKind, instants: NDArray[Any]) -> tuple[str, ...]:
    """The clock that a column's dates or times follow."""
    if (given := column.conventions.time_zones) is not None and (kind == "date" or not given):
        return given
    # polars has such a name for a bare offset.
    if kind == "date" and column.time_zone and not column.time_zone.startswith("Etc/GMT"):
        return (column.time_zone,)
    offsets = column.offsets
    if offsets is None or not (has_offset := ~np.isnan(offsets + instants)).any():
        return ()
    if kind == "time":
        # With no day, two offsets can only be taken for summer and winter time.
        first, *others = np.unique(offsets[has_offset]).tolist()
        return () if others else (time_zones.fixed_zone(first),)
    remedy = "set time_zone to a zone such as UTC, or to local for each cell's own clock"
    if (lacks_offset := ~has_offset & (instants % SECONDS_A_DAY > 0)).any():
        row = int(lacks_offset.argmax())
        problem = f"{show(column.cells[row])} has no offset from UTC, but other cells have one"
        raise error_at(row, column.name, f"{problem}; {remedy}")
    if not (zones := time_zones.zones_that_fit(instants[has_offset], offsets[has_offset])):
        written = list(map(time_zones.fixed_zone, np.unique(offsets[has_offset]).tolist()))
        problem = f"no one time zone has its offsets ({show_some(written)}) on those dates"
        raise error_at(None, column.name, f"{problem}; {remedy}")
    return zones


def _is_empty(values: NDArray[Any]) -> bool:
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _learn_categories(column: Column, limits: Limits, *, keep: bool) -> Learned | str:
    if not keep and column.storage == "text" and column.text.is_identifier():
        return _IDENTIFIER
    values, subject = column.values(), f"column {show(column.name)} has"
    # The markers are among these, so this first check only spares the work on a hopeless column.
    limits.check("max_categories", len(values.distinct) - len(column.conventions.markers), subject)
    levels = _declared_order(column)
    categories = levels or _categories(column, values)
    limits.check("max_categories", len(categories), subject)
    feature = Feature(
        name=column.name, kind="category", categories=categories, ordered=bool(levels)
    )
    return Learned(feature, column.positions(feature.dictionary, values)[0])


def _declared_order(column: Column) -> tuple[str, ...]:
    """With the levels that no row has, since their neighbours tell what to expect of them."""
    levels = dict.fromkeys(map(word_of, column.levels))
    return tuple(filter(column.conventions.categories_among(levels).__contains__, levels))


def _categories(column: Column, values: Values) -> tuple[str, ...]:
    spelled = list(map(word_of, values.distinct))
    words = column.conventions.categories_among(set(spelled))
    # In short codes and in keys with digits, a capital can make another category.
    names = [word for word in words if len(word) > 2 and not _HAS_DIGIT(word)]
    if len(set(map(plain_spelling, names))) < len(names):
        rows: Counter[str] = Counter()
        for word, found in zip(spelled, np.bincount(values.places).tolist(), strict=False):
            rows[word] += found
        # Beside each other, AAbb and AaBb show that their capitals count.
        odd = Counter(plain_spelling(w) for w in set(map(_if_oddly_cased, names)) - {""})
        names = [word for word in names if odd[plain_spelling(word)] < 2]
        commonest = {plain_spelling(w): w for w in sorted(names, key=lambda w: (rows[w], w))}
        words = words.difference(names).union(commonest.values())
    # pandas writes whole codes as 7.0 once their column has a gap.
    if all(map(_WHOLE_AS_FLOAT, words)):
        words = {word.removesuffix(".0") for word in words}
    return tuple(sorted(words))


def _if_oddly_cased(word: str) -> str:
    usual = word.lower(), word.upper(), word.title(), word.capitalize()
    return "" if word in usual else " ".join(word.rstrip(".").split())
