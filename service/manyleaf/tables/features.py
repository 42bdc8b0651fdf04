"""A table's input columns as one matrix of floats."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables import spill
from manyleaf.tables.columns import Column, Values
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.dates import are_numbered_days, dates_from_numbers, is_date_name
from manyleaf.tables.dictionary import plain_spelling, word_of
from manyleaf.tables.limits import MAX_FEATURES, Limits
from manyleaf.tables.messages import error_at, show
from manyleaf.tables.options import KindOption
from manyleaf.tables.schema import Feature, FeatureKind, Schema
from manyleaf.tables.table import Table

Matrix = NDArray[np.floating[Any]]

NO_NAME = "it has no name, like a saved row index"
_IDENTIFIER = "nearly every row has its own text, like an identifier or free text"
_HAS_DIGIT = re.compile("[0-9]").search
_WHOLE_AS_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0").fullmatch


class Learned(NamedTuple):
    feature: Feature
    values: NDArray[Any]


def check_feature_count(width: int) -> None:
    if width == 0:
        raise InputError("there are no feature columns; give at least one besides the targets")
    if width > MAX_FEATURES:
        raise InputError(f"{width:,} features are over the limit of {MAX_FEATURES:,}; use fewer")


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

    def column(index: int, source: Table) -> Column:
        return Column(table.names[positions[index]], source.read(positions[index]), conventions)

    columns = {index: column(index, table.empty or table) for index in range(len(positions))}
    matrix = table.matrix
    if matrix is None:
        narrow = not (kinds or any(is_date_name(own.name) for own in columns.values()))
        matrix = _empty(table.rows, list(columns.values()), narrow, spills=bool(table.empty))

    def learn(index: int) -> Feature | str:
        position = positions[index]
        kind, categorical = kinds.get(position), position in table.categorical
        own = column(index, table) if table.empty else columns[index]
        learned = learn_feature(own, kind, limits, keep=keep_all, categorical=categorical)
        del columns[index]
        if isinstance(learned, str):
            return learned
        matrix[:, index] = learned.values
        return learned.feature

    results = conventions.each(len(columns), learn, table.rows)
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
    # A Python caller's columns of numbers all count, so that an array can stand for the frame.
    keep = keep or (column.conventions.origin == "python" and column.storage != "text")
    if not keep and _is_empty(values):
        return "it is empty"
    return Learned(Feature(name=name, kind=kind), values)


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


def _is_empty(values: NDArray[Any]) -> bool:
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _learn_categories(column: Column, limits: Limits, *, keep: bool) -> Learned | str:
    if not keep and column.storage == "text" and column.text.is_identifier():
        return _IDENTIFIER
    values, subject = column.values(), f"column {show(column.name)} has"
    # The markers are among these, so this first check only spares the work on a hopeless column.
    limits.check("max_categories", len(values.distinct) - len(column.conventions.markers), subject)
    categories = _categories(column, values)
    limits.check("max_categories", len(categories), subject)
    feature = Feature(name=column.name, kind="category", categories=categories)
    return Learned(feature, column.positions(feature.dictionary, values)[0])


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


def matrix_from_table(
    table: Table,
    positions: Sequence[int],
    schema: Schema,
    conventions: Conventions,
    unseen: dict[str, int] | None = None,
) -> Matrix:
    """Encodes the model's features, found at these positions. Adds to the counts in `unseen`."""
    features = schema.features
    columns = [
        Column(feature.name, table.read(position), conventions)
        for feature, position in zip(features, positions, strict=True)
    ]
    if not (table.named or table.categorical) and {own.storage for own in columns} == {"number"}:
        check_not_codes(schema)
    matrix = _empty(table.rows, columns, narrow="date" not in schema.feature_kinds)

    def encode(index: int) -> int:
        column, feature, strangers = columns[index], features[index], 0
        if feature.kind == "category":
            matrix[:, index], strangers = column.positions(feature.dictionary, column.values())
        else:
            matrix[:, index] = column.read(feature.kind)
        return strangers

    for feature, strangers in zip(
        features, conventions.each(len(columns) if table.rows else 0, encode), strict=False
    ):
        if strangers and unseen is not None:
            unseen[feature.name] = unseen.get(feature.name, 0) + strangers
    return matrix


def check_not_codes(schema: Schema) -> None:
    """For rows of nothing but numbers, with no names."""
    if schema.spelling.coded:
        name = next(own.name for own in schema.features if own.kind == "category")
        problem = "the model's library would read these numbers as its own codes for categories"
        raise error_at(None, name, f"{problem}; give the categories themselves, in named columns")


def _empty(rows: int, columns: Sequence[Column], narrow: bool, *, spills: bool = False) -> Matrix:
    narrow = narrow and all(column.fits_float32 for column in columns)
    shape, dtype = (rows, len(columns)), np.float32 if narrow else np.float64
    return spill.on_disk(shape, dtype) if spills else np.empty(shape, dtype, order="F")
