"""A classification target's cells as their original values."""

from typing import Any

import numpy as np

from manyleaf.tables.columns import Column, Values
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.limits import MAX_CLASSES, MAX_FRACTIONAL_CLASSES
from manyleaf.tables.messages import error_at, show
from manyleaf.tables.numerals import without_neutral
from manyleaf.tables.schema import Label


def read_labels(column: Column, *, as_text: bool = False) -> Values:
    """The different labels, all of one type, with None for a missing one."""
    if column.storage == "text" and len(column) > MAX_CLASSES:
        # Spares a list of a million strings. The markers are among these.
        _check_count(column, column.series.n_unique() - len(column.conventions.gaps), MAX_CLASSES)
    distinct, places = column.values()
    labels: list[Any]
    if column.storage == "text":
        labels = _from_text(column, Values(distinct, places), as_text=as_text)
    elif column.storage in ("date", "time"):
        labels = [word_of(value) or None for value in distinct]
    else:
        gaps = column.conventions.missing_numbers if column.storage == "number" else ()
        labels = [None if value != value or value in gaps else value for value in distinct]
        labels = [v if v is None or isinstance(v, int) else _finite(column, v) for v in labels]
    return Values(labels, places)


def classes_of(column: Column, labels: Values) -> tuple[Label, ...]:
    classes = set(labels.distinct) - {None}
    fractional = any(isinstance(label, float) and not label.is_integer() for label in classes)
    _check_count(column, len(classes), MAX_FRACTIONAL_CLASSES if fractional else MAX_CLASSES)
    return tuple(sorted(classes))


def _from_text(column: Column, values: Values, *, as_text: bool) -> list[Any]:
    spelled = list(map(word_of, values.distinct))
    kept = column.conventions.categories_among(set(spelled))
    words = [word if word in kept else None for word in spelled]
    if column.conventions.origin != "text":
        # These strings were strings at their source, so they come back exactly.
        return [
            word and without_neutral(cell)
            for word, cell in zip(words, values.distinct, strict=True)
        ]
    if as_text or not kept:
        return words
    kind, numbers = column.infer(strict=False)
    if numbers is None or kind in ("date", "time") or column.text.quantities.has_words:
        return words
    by_word = np.full(len(words), np.nan)
    by_word[values.places] = numbers
    found = [None if number != number else number for number in by_word.tolist()]
    pairs = [(word, n) for word, n in zip(spelled, found, strict=True) if n is not None]
    if kind == "boolean":
        # Yes and YES are one class, under the spelling that sorts last.
        names: dict[float, Label] = {number: word for word, number in sorted(pairs)}
        if not {word.lower() for word in kept} & {"yes", "no"}:
            names = {0.0: False, 1.0: True}
        return [None if number is None else names[number] for number in found]
    if all(word.lstrip("+-").isdigit() for word, _ in pairs):
        if any(len(word) > 20 or not -(2**63) <= int(word) < 2**64 for word, _ in pairs):
            return words
        if len({int(word) for word, _ in pairs}) < len({word.lstrip("+") for word, _ in pairs}):
            return words
        return [None if n is None else int(w) for w, n in zip(spelled, found, strict=True)]
    # Floats would merge 1.10 with 1.1. But 1.0 is 1.
    fractions = {word: number for word, number in pairs if number % 1}
    if len(set(fractions.values())) < len(fractions):
        return words
    return [None if number is None else _finite(column, number) for number in found]


def _finite(column: Column, label: Any) -> float:
    if np.isinf(number := float(label)):
        index = int(np.isinf(column.read("number")).argmax())
        raise error_at(index, column.name, f"the target is {show(number)}; correct it or empty it")
    return number


def _check_count(column: Column, found: int, limit: int) -> None:
    if found > limit:
        raise error_at(
            None,
            column.name,
            f"its distinct values are over the limit of {limit:,} "
            f"{'' if limit == MAX_CLASSES else 'fractional '}classes; "
            "use regression for a continuous target, or merge rare classes",
        )
