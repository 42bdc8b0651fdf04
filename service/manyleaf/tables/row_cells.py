"""One JSON cell at a time as a number, by the rules that text.py applies to whole columns."""

import math
from datetime import datetime
from typing import Any

import numpy as np

from manyleaf.tables import dates, durations, numerals, time_zones
from manyleaf.tables.conventions import BOOLEAN_WORDS, Conventions, not_a, two_readings
from manyleaf.tables.messages import CellError, show
from manyleaf.tables.schema import Feature, Spelling


class CellReader:
    """Reads the cells of one feature that is not a category."""

    def __init__(self, feature: Feature, spelling: Spelling, conventions: Conventions) -> None:
        self._kind, self._unit, self._zones = feature.kind, feature.unit, feature.time_zones
        self._spelling, self._conventions = spelling, conventions

    def read(self, cell: Any) -> float:
        return self._date(cell) if self._kind == "date" else self._read(cell)

    def _date(self, cell: Any) -> float:
        try:
            # fromisoformat is quick, and takes more forms than a file may have.
            moment = datetime.fromisoformat(cell) if cell[7] == "-" else None
        except TypeError, LookupError, ValueError:
            moment = None
        if moment is None:
            return self._read(cell)
        offset = moment.utcoffset()
        written = None if offset is None else offset.total_seconds()
        return self._on_clock(dates.seconds_of(moment), written, cell)

    def _on_clock(self, instant: float, written: float | None, cell: Any) -> float:
        if self._kind == "date" and instant in self._conventions.missing_dates:
            return math.nan
        if written is None or written != written:
            return instant
        if math.isnan(offset := time_zones.local_offset(self._zones, written, instant)):
            raise CellError(time_zones.unknown_local_time(show(cell), self._zones))
        return (
            instant + offset if self._kind == "date" else (instant + offset) % dates.SECONDS_A_DAY
        )

    def _read(self, cell: Any) -> float:
        value: float | None = None
        if cell is None or cell != cell:
            return math.nan
        if type(cell) is str:
            value = self._from_text(numerals.in_ascii(cell).strip())
        elif type(cell) is bool:
            value = self._from_boolean(float(cell))
        elif type(cell) is float or (type(cell) is int and cell.bit_length() < 1024):
            value = self._from_number(float(cell))
        if value is None:
            raise CellError(not_a(self._kind, show(cell), self._unit))
        return value

    def _from_boolean(self, number: float) -> float | None:
        if self._kind == "number" and self._conventions.booleans_are_numbers:
            return self._from_number(number)
        return number if self._kind == "boolean" else None

    def _from_number(self, number: float) -> float | None:
        if number in self._conventions.missing_numbers:
            return math.nan
        if self._kind != "date":
            return None if self._kind == "time" else number
        numbers = np.array([number])
        if math.isnan(instant := dates.dates_from_numbers(numbers).item()):
            return None
        return self._on_clock(instant, dates.offsets_of_numbers(numbers).item(), number)

    def _from_text(self, text: str) -> float | None:
        kind = self._kind
        if (lowered := text.lower()) in self._conventions.gaps:
            return math.nan
        if lowered in BOOLEAN_WORDS:
            return self._from_boolean(BOOLEAN_WORDS[lowered])
        if kind == "time":
            if (seconds := dates.time_reading(text)) is None:
                return durations.reading(text)
            return self._on_clock(seconds, dates.written_offset(text), text)
        if kind == "date" and (moments := dates.date_readings(text)):
            instant = _settled(moments, self._spelling.day_first, kind, text)
            return self._on_clock(instant, dates.written_offset(text), text)
        if not (numbers := numerals.readings(text, self._unit)):
            return durations.reading(text) if self._unit == durations.SECONDS else None
        mark = self._spelling.decimal or (None if "," in text else ".")
        return self._from_number(_settled(numbers, mark, "number", text))


def _settled[Way](readings: dict[Way, float], trained: Way | None, kind: str, text: str) -> float:
    if len(values := set(readings.values())) == 1:
        return values.pop()
    if trained is None:
        problem = two_readings(kind, show(text)).partition(";")[0]
        raise CellError(f"{problem}; send {'a JSON number' if kind == 'number' else '2024-01-31'}")
    return readings[trained]
