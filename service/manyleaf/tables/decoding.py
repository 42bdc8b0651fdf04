"""Encoded values as the user's own again."""

import math
from datetime import datetime, timedelta

from manyleaf.tables.dates import SECONDS_A_DAY
from manyleaf.tables.schema import Feature

Cell = bool | float | str | None

_EPOCH = datetime(1970, 1, 1)
_FIRST, _LAST = ((own - _EPOCH).total_seconds() for own in (datetime.min, datetime(9999, 12, 31)))


def cell_of(feature: Feature, value: float) -> Cell:
    """As a JSON row would give it."""
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value != value:
        return None
    if feature.kind == "category":
        return feature.categories[int(value)] if 0 <= value < len(feature.categories) else None
    if feature.kind == "boolean" and value in (0, 1):
        return value == 1
    if feature.kind == "time" and 0 <= value < SECONDS_A_DAY:
        return (_EPOCH + timedelta(seconds=value)).time().isoformat()
    if feature.kind == "date" and _FIRST <= value <= _LAST:
        return (_EPOCH + timedelta(seconds=value)).isoformat(" ").removesuffix(" 00:00:00")
    return value


def text_of(feature: Feature, value: float, digits: int = 4) -> str:
    """Short enough for a label."""
    is_instant = feature.kind in ("date", "time") and math.isfinite(value)
    cell = cell_of(feature, math.floor(value) if is_instant else value)
    if cell is None or isinstance(cell, bool):
        return "missing" if cell is None else str(cell).lower()
    if isinstance(cell, str):
        return cell
    # Whole digits are never rounded away, short of the astronomical.
    whole_digits = len(f"{abs(cell):.0f}")
    return f"{cell:.{max(digits, whole_digits + 1) if whole_digits < 16 else digits}g}"
