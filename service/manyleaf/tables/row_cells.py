"""One JSON cell at a time as a number, by the rules that text.py applies to whole columns."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from manyleaf.tables import dates, numerals
from manyleaf.tables.conventions import BOOLEAN_WORDS, Conventions, not_a, two_readings
from manyleaf.tables.messages import show
from manyleaf.tables.schema import FeatureKind, Spelling


class CellError(ValueError):
    """The problem with a cell, whose place the caller knows."""


class CellReader:
    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self.conventions = Conventions(None, spelling, "json")

    def of_kind(self, kind: FeatureKind) -> Callable[[Any], float]:
        return self._date if kind == "date" else lambda cell: self._read(cell, kind)

    def _date(self, cell: Any) -> float:
        try:
            # fromisoformat is quick, and takes more forms than a file may have.
            seconds = dates.seconds_of(datetime.fromisoformat(cell)) if cell[7] == "-" else None
        except TypeError, LookupError, ValueError:
            seconds = None
        seconds = self._read(cell, "date") if seconds is None else seconds
        return math.nan if seconds in self.conventions.missing_dates else seconds

    def _read(self, cell: Any, kind: FeatureKind) -> float:
        value: float | None = None
        if cell is None or cell != cell:
            return math.nan
        if type(cell) is str:
            value = self._from_text(cell.strip(), kind)
        elif type(cell) is bool:
            value = self._from_boolean(float(cell), kind)
        elif type(cell) is float or (type(cell) is int and cell.bit_length() < 1024):
            value = self._from_number(float(cell), kind)
        if value is None:
            raise CellError(not_a(kind, show(cell)))
        return value

    def _from_boolean(self, number: float, kind: FeatureKind) -> float | None:
        if kind == "number" and self.conventions.booleans_are_numbers:
            return self._from_number(number, kind)
        return number if kind == "boolean" else None

    def _from_number(self, number: float, kind: FeatureKind) -> float | None:
        if number in self.conventions.missing_numbers:
            return math.nan
        if kind == "date":
            seconds = float(dates.dates_from_numbers(np.array([number]))[0])
            return None if math.isnan(seconds) else seconds
        return None if kind == "time" else number

    def _from_text(self, text: str, kind: FeatureKind) -> float | None:
        if (lowered := text.lower()) in self.conventions.gaps:
            return math.nan
        if lowered in BOOLEAN_WORDS:
            return self._from_boolean(BOOLEAN_WORDS[lowered], kind)
        if kind == "time":
            return dates.time_reading(text)
        if kind == "date" and (moments := dates.date_readings(text)):
            return _settled(moments, self._spelling.day_first, kind, text)
        if not (numbers := numerals.readings(text)):
            return None
        mark = self._spelling.decimal or (None if "," in text else ".")
        return self._from_number(_settled(numbers, mark, "number", text), kind)


def _settled[Way](readings: dict[Way, float], trained: Way | None, kind: str, text: str) -> float:
    if len(values := set(readings.values())) == 1:
        return values.pop()
    if trained is None:
        problem = two_readings(kind, show(text)).partition(";")[0]
        raise CellError(f"{problem}; send {'a JSON number' if kind == 'number' else '2024-01-31'}")
    return readings[trained]
