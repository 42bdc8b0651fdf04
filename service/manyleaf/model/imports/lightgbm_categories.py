"""LightGBM's file lists the categories of each of pandas' category columns, but not the columns.

They are usually its categorical features. But a category column can be left out of those, and
becomes a number that holds its codes, while a column of numbers can be put in.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from manyleaf.errors import InputError
from manyleaf.model.imports.foreign import refusal
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.messages import count, show_some
from manyleaf.tables.numerals import readings

_WHOLE_RANGE = re.compile(r"\[\d+:(\d+)\]").fullmatch


def frame_categories(
    tail: str, names: list[str], ranges: list[str], columns: Sequence[str] | None
) -> tuple[dict[int, list[Any]], list[str]]:
    """The categories by feature, and what was assumed. `ranges` are the file's feature_infos."""
    line = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    if not (lists := line and json.loads(line[1])):
        return {}, []
    if columns is not None:
        # LightGBM writes spaces as underscores.
        named = {name.replace(" ", "_") for name in columns}
        features = [at for at, name in enumerate(names) if name in named]
        if not _can_hold([ranges[at] for at in features], lists):
            raise InputError(
                f"category_columns does not fit the model, which had {count(len(lists), 'column')} "
                f"of pandas' category type; name them from {show_some(names)}"
            )
        return dict(zip(features, lists, strict=True)), []

    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", tail, re.MULTILINE)
    seen = (at for at, text in enumerate(ranges) if text != "none" and not text.startswith("["))
    features = sorted({*seen, *map(int, declared[1].split(",") if declared else ())})
    codes = [ranges[at] for at in features]
    tops = {int(whole[1]) for whole in map(_WHOLE_RANGE, ranges) if whole}
    if not _can_hold(codes, lists) or _has_rival(codes, lists, tops):
        raise refusal(
            "a LightGBM model whose categorical features may not be pandas' category columns",
            "its file does not say which are which, so name the latter in category_columns",
        )
    assumption = (
        "LightGBM does not record which columns had pandas' category type, and "
        f"{show_some([names[at] for at in features])} are assumed. If others did, import it with "
        "their names as category_columns"
    )
    is_open = min(tops, default=len(tail)) < max(map(len, lists))
    return dict(zip(features, lists, strict=True)), [assumption] if is_open else []


def _top_code(text: str, categories: list[Any]) -> float:
    if text == "none":
        return len(categories) - 1
    return max(map(float, text.strip("[]").split(":")))


def _can_hold(ranges: list[str], lists: list[list[Any]]) -> bool:
    return len(ranges) == len(lists) and all(
        (not text.startswith("[") or _WHOLE_RANGE(text))
        and _top_code(text, categories) < len(categories)
        for text, categories in zip(ranges, lists, strict=True)
    )


def _has_rival(ranges: list[str], lists: list[list[Any]], tops: set[int]) -> bool:
    """Whether a numeric feature, with one of these largest values, may hold some list's codes."""
    if all(categories == list(range(len(categories))) for categories in lists):
        # Such categories are their own codes, whichever columns they are in.
        return False
    for text, categories in zip(ranges, lists, strict=True):
        top, last = _top_code(text, categories), len(categories) - 1
        # If words are given to the wrong column, their own column will refuse them as numbers.
        if not any(readings(word_of(value)) or value in (True, False) for value in categories):
            top = max(top + 1, last)
        if any(top <= rival <= last for rival in tops):
            return True
    return False
