"""How people write dates and times, and their value in seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SECONDS_A_DAY = 86_400
# A short year is 1950 to 2049, as in Excel. Python and polars each have another rule.
LAST_SHORT_YEAR = 2049

_EPOCH = datetime(1970, 1, 1)
_MONTH = "(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_WEEKDAY = "(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6})(?P<pause>,? ))?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<clock>\d\d?:\d\d)(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<half> ?[ap]m)?"
    r"(?:(?P<space> ?)(?:(?P<offset>z|[+-]\d\d(?::?\d\d)?)|(?P<zone>utc|gmt)))?"
)
# The end of a cell whose clock has an offset. Python's re and polars both take it.
OFFSET = r"(?i):[0-9]{2}(?:\.[0-9]+)?(?: ?[ap]m)? ?(z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)$"
# Each way to write a day, and its format. {first} and {second} are the day and month either way.
_DAYS = {
    r"\d{4}(?P<s>[-/.])\d\d?(?P=s)\d\d?": "%Y{s}%m{s}%d",
    r"\d{4}-\d\d": "%Y-%m",
    r"\d{4}年\d\d?月\d\d?日": "%Y年%m月%d日",
    # With dots the day is always first. 1.2.10 is more likely a version.
    rf"(?=\d\d\.\d\d\.|.{{4,6}}\d{{4}})\d\d?\.\d\d?\.{_YEAR}": "%d.%m.{year}",
    rf"\d\d?(?P<s>[-/])\d\d?(?P=s){_YEAR}": "{first}{s}{second}{s}{year}",
    rf"\d\d?(?P<s>[-/ ]?){_MONTH}(?P=s){_YEAR}": "%d{s}{month}{s}{year}",
    rf"{_MONTH} \d\d?(?P<s>,? )\d{{4}}": "{month} %d{s}%Y",
    rf"{_MONTH}(?P<s>[- ])\d{{4}}": "{month}{s}%Y",
    rf"{_MONTH}-(?P<year>\d\d)": "{month}-%y",
}
_FLAGS = re.IGNORECASE | re.ASCII
_SIGNED_OFFSET = re.compile("([+-])([0-9]{2}):?([0-9]{2})?$").search
_TIME = re.compile(_CLOCK, _FLAGS).fullmatch
# A number is a date only where a date is expected. Its size tells its form.
_COMPACT_DAYS = (10_000_101, 30_000_000)
_LEAST_SECONDS = 1e8
# Excel counts days from 1899-12-30. These are 1982 to 2099.
_EXCEL_DAYS = (30_000, 73_051)
_EXCEL_1970 = 25_569
# Sales to date, or per day, are sums.
is_date_name = re.compile(
    r"(?i:^day$|(?<!to[ _-])(?<![a-z])(?:date|datetime|timestamp|fecha)(?![a-z])|datum$)"
    r"|[a-z](?<!To)Date$"
).search


@cache
def _date_shapes() -> list[tuple[Callable[[str], re.Match[str] | None], str]]:
    return [
        (re.compile(f"{_WEEKDAY}{day}(?:(?P<gap>[T:]|,? ){_CLOCK})?", _FLAGS).fullmatch, layout)
        for day, layout in _DAYS.items()
    ]


def date_format(text: str, day_first: bool) -> str | None:
    """The strptime format of a cell that is shaped like a date. A fraction of a second is %.f."""
    for match, layout in _date_shapes():
        if found := match(text):
            parts = found.groupdict("")
            first, second = ("%d", "%m") if day_first else ("%m", "%d")
            day = layout.format(
                s=parts.get("s"),
                year="%y" if len(parts.get("year", "")) == 2 else "%Y",
                month="%b" if len(parts.get("month", "")) == 3 else "%B",
                first=first,
                second=second,
            )
            weekday = {0: "", 3: "%a"}.get(len(parts["weekday"]), "%A") + parts["pause"]
            return weekday + day + (parts["gap"] + _clock_format(parts) if parts["clock"] else "")
    return None


def time_format(text: str) -> str | None:
    found = _TIME(text)
    return _clock_format(found.groupdict("")) if found else None


def _clock_format(parts: dict[str, str]) -> str:
    return "".join(
        [
            "%I:%M" if parts["half"] else "%H:%M",
            parts["seconds"] and ":%S",
            parts["fraction"] and "%.f",
            parts["half"] and f"{parts['half'][:-2]}%p",
            parts["space"],
            parts["offset"] and "%z",
            parts["zone"],
        ]
    )


def seconds_of(moment: datetime) -> float:
    if moment.tzinfo is None:
        return (moment - _EPOCH).total_seconds()
    return (moment - _EPOCH.replace(tzinfo=UTC)).total_seconds()


def offset_seconds(text: str) -> float:
    """Of text that ends in an offset, such as +01:00, -0730, +02 or Z."""
    if not (offset := _SIGNED_OFFSET(text)):
        return 0.0
    sign, hours, minutes = offset.groups("0")
    return float(f"{sign}{3600 * int(hours) + 60 * int(minutes)}")


def written_offset(text: str) -> float | None:
    return offset_seconds(match[1]) if (match := re.search(OFFSET, text)) else None


def date_readings(text: str) -> dict[bool, float]:
    """One cell's value with the day first and with the month first, where each can read it."""
    found = {}
    for day_first in True, False:
        if layout := date_format(text, day_first):
            with suppress(ValueError):
                found[day_first] = seconds_of(_parse(text, layout))
    return found


def time_reading(text: str) -> float | None:
    if layout := time_format(text):
        with suppress(ValueError):
            return seconds_of(_parse(f"1970-01-01 {text}", f"%Y-%m-%d {layout}")) % SECONDS_A_DAY
    return None


def _parse(text: str, layout: str) -> datetime:
    # strptime takes neither nanoseconds nor an offset in whole hours.
    text = re.sub(r"(\.\d{6})\d+", r"\1", text)
    if layout.endswith("%z"):
        text = re.sub(r"([+-]\d\d)$", r"\g<1>00", text.upper())
    moment = datetime.strptime(text, layout.replace("%.f", ".%f"))
    is_late = "%y" in layout and moment.year > LAST_SHORT_YEAR
    return moment.replace(year=moment.year - 100) if is_late else moment


def are_numbered_days(name: str, numbers: NDArray[Any]) -> bool:
    """Whether a column that is called a date holds only Excel's 45322, or only 20240131."""
    if not is_date_name(name) or not len(numbers := numbers[numbers == numbers]):
        return False
    low, high = float(numbers.min()), float(numbers.max())
    fits = any(start <= low and high < end for start, end in (_EXCEL_DAYS, _COMPACT_DAYS))
    return fits and not np.isnan(dates_from_numbers(numbers)).any()


def offsets_of_numbers(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """Unix time is in UTC. The other dates that are written as numbers have no offset."""
    return np.where(np.abs(numbers.astype(np.float64)) >= _LEAST_SECONDS, 0.0, np.nan)


def dates_from_numbers(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """Reads 20240131, Excel's 45322, or Unix time in seconds to nanoseconds. Others become NaN."""
    numbers = numbers.astype(np.float64)
    size = np.where(np.isinf(numbers), 0, np.abs(numbers))
    # As seconds, 1e10 is the year 2286. As milliseconds, which pandas writes, it is April 1970.
    unit = np.select([size >= 1e17, size >= 1e14, size >= 1e10], [1e9, 1e6, 1e3], 1)
    seconds: NDArray[np.float64] = np.where(size >= _LEAST_SECONDS, numbers / unit, np.nan)
    serial = (numbers >= _EXCEL_DAYS[0]) & (numbers < _EXCEL_DAYS[1])
    seconds[serial] = np.round((numbers[serial] - _EXCEL_1970) * SECONDS_A_DAY, 3)
    compact = (numbers >= _COMPACT_DAYS[0]) & (numbers < _COMPACT_DAYS[1])
    digits = numbers[compact].astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    real = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    seconds[compact] = np.where(real, days.astype(np.int64) * SECONDS_A_DAY, np.nan)
    return seconds
