"""LightGBM's file lists the categories of each of pandas' category columns, but not the columns.

They are usually its categorical features. But a category column can be left out of those, and
becomes a number that holds its codes, while a column of numbers can be put in. The two files can be
the same byte for byte, and an estimator knows no more than its file.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from manyleaf.errors import InputError
from manyleaf.model.imports.foreign import refusal
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.messages import count, show_some
from manyleaf.tables.numerals import readings

_WHOLE_RANGE = re.compile(r"\[\d+:\d+\]").fullmatch


def frame_categories(
    tail: str,
    names: list[str],
    ranges: list[str],
    columns: Sequence[str] | None,
    not_codes: Callable[[], Collection[int]],
) -> tuple[dict[int, list[Any]], list[str]]:
    """The categories by feature, and what was assumed. `ranges` are the file's feature_infos, and
    `not_codes` gives the numeric features that are known to be no category column."""
    line = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    if not (lists := line and json.loads(line[1])):
        return {}, []
    if columns is not None:
        # LightGBM writes spaces as underscores.
        named = {name.replace(" ", "_") for name in columns}
        features = [at for at, name in enumerate(names) if name in named]
        if not _all_hold([ranges[at] for at in features], lists):
            raise InputError(
                f"category_columns does not fit the model, which had {count(len(lists), 'column')} "
                f"of pandas' category type; name them from {show_some(names)}"
            )
        return dict(zip(features, lists, strict=True)), []

    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", tail, re.MULTILINE)
    seen = (at for at, text in enumerate(ranges) if text != "none" and not text.startswith("["))
    features = sorted({*seen, *map(int, declared[1].split(",") if declared else ())})
    if not _all_hold([ranges[at] for at in features], lists):
        raise refusal(
            "a LightGBM model whose categorical features are not pandas' category columns",
            "its file does not say which are which, so name the latter in category_columns",
        )
    longest = max(lists, key=len)
    rivals = {at for at, text in enumerate(ranges) if _holds(text, longest)}
    rivals = rivals.difference(features, not_codes())
    assumed = show_some([names[at] for at in features])
    if _is_ambiguous(ranges, lists, features, rivals):
        raise refusal(
            "a LightGBM model whose categories also fit a column of whole numbers",
            "its file does not say which are which, so name the columns of pandas' category type "
            f"in category_columns. If categorical_feature was not set, they are {assumed}",
        )
    assumption = (
        "LightGBM does not record which columns had pandas' category type, and "
        f"{assumed} are assumed. If others did, import it with "
        "their names as category_columns"
    )
    return dict(zip(features, lists, strict=True)), [assumption] if rivals else []


def _top_code(text: str, categories: list[Any]) -> float:
    if text == "none":
        return len(categories) - 1
    return max(map(float, text.strip("[]").split(":")))


def _holds(text: str, categories: list[Any]) -> bool:
    """Whether a feature of this range can be the codes of these categories."""
    is_whole = not text.startswith("[") or bool(_WHOLE_RANGE(text))
    return is_whole and _top_code(text, categories) < len(categories)


def _all_hold(ranges: list[str], lists: list[list[Any]]) -> bool:
    return len(ranges) == len(lists) and all(map(_holds, ranges, lists, strict=True))


def _is_ambiguous(
    ranges: list[str], lists: list[list[Any]], features: list[int], rivals: set[int]
) -> bool:
    """Whether the lists, which are in the columns' order, can be placed in a way that reads some
    row differently. A list has one place if its earliest is also its latest."""
    are_numbers = [
        any(readings(word_of(value)) or value in (True, False) for value in categories)
        for categories in lists
    ]

    def fits(number: int, column: int) -> bool:
        text, categories = ranges[column], lists[number]
        # Most tables have a flag or a constant, but few columns use only their first two codes.
        if column in rivals and len(categories) > 2 and text in ("none", "[0:1]"):
            return False
        if column not in rivals or are_numbers[number]:
            return _holds(text, categories)
        # A numeric feature refuses words, so only a better fit counts against them.
        top = _top_code(ranges[features[number]], categories)
        return text != "none" and top < _top_code(text, categories) == len(categories) - 1

    def places(numbers: Iterable[int], columns: Iterable[int]) -> list[int]:
        remaining = iter(columns)
        return [next(at for at in remaining if fits(number, at)) for number in numbers]

    numbers, columns = range(len(lists)), sorted({*features, *rivals})
    earliest, latest = places(numbers, columns), places(numbers[::-1], columns[::-1])[::-1]
    # Categories that are their own codes read the same in any column.
    return any(
        first != last and categories != list(range(len(categories)))
        for first, last, categories in zip(earliest, latest, lists, strict=True)
    )
