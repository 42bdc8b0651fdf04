"""Refuses to guess that a text target holds classes when it more likely holds something else."""

import re

from manyleaf.tables.columns import Column
from manyleaf.tables.messages import error_at, show

CLASSES_REMEDY = "or set task to multiclass if these are classes"

_MISSING_MARKERS = frozenset(["NA", "N/A", "n/a", "#N/A", "?", "null", "NULL", "NaN", "nan"])
_DIGITS_AND_SIGNS = re.compile(r"[-+()$€£¥%.,\s\d]+")
_FORMATTING = re.compile(r"[$€£¥%]|\d[.,]\d")
# With fewer rows, real classes may well appear once each.
_ROWS_TO_JUDGE = 30


def check_plausible_classes(column: Column) -> None:
    distinct: set[str] = set(column.values)
    if not distinct.isdisjoint(_MISSING_MARKERS):
        index = next(i for i, cell in enumerate(column.values) if cell in _MISSING_MARKERS)
        problem = f"{show(column.cell(index))} looks like a missing target; remove the row"
        raise error_at(index, column.name, f"{problem}, {CLASSES_REMEDY}")
    if (
        len(distinct) > 2
        and all(map(_DIGITS_AND_SIGNS.fullmatch, distinct))
        and any(map(_FORMATTING.search, distinct))
    ):
        index = next(i for i, cell in enumerate(column.values) if _FORMATTING.search(cell))
        problem = f"{show(column.cell(index))} is text; write plain numbers such as 1200.5"
        raise error_at(index, column.name, f"{problem}, {CLASSES_REMEDY}")
    rows = len(column.values)
    if rows >= _ROWS_TO_JUDGE and len(distinct) > 0.9 * rows:
        problem = f"nearly every row has its own text, such as {show(column.cell(0))}"
        raise error_at(None, column.name, f"{problem}; write plain numbers, {CLASSES_REMEDY}")
