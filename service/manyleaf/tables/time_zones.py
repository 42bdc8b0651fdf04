"""The clock that a date feature follows, so that 09:00 is 09:00 in summer and in winter.

A feature's `time_zones` name that clock. With none, a cell's clock is taken as it is written.
There are several when training saw only offsets such as +01:00, which more than one zone has.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache, partial
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.dates import SECONDS_A_DAY, offset_seconds

UTC = ("UTC",)
# The value of the time_zone option that takes each cell's clock as it is written.
AS_WRITTEN = "local"

_FIXED = re.compile("[+-](?:[01][0-9]|2[0-3]):[0-5][0-9]").fullmatch
# Python's years are 1 to 9999.
_EARLIEST, _LATEST = -62e9, 253e9
_WEEK = 7 * SECONDS_A_DAY
# Zones that keep the same time for this long after the training rows count as one.
_WEEKS_COMPARED = 200


@lru_cache(maxsize=2048)
def zone_named(name: str) -> tzinfo:
    if _FIXED(name):
        return timezone(timedelta(seconds=offset_seconds(name)))
    if name == "UTC":
        return timezone(timedelta())
    try:
        return ZoneInfo(name)
    except LookupError, ValueError, OSError:
        raise ValueError("give a time zone such as Europe/Berlin, UTC or +01:00") from None


def checked_zone(name: str) -> str:
    zone_named(name)
    return name


def fixed_zone(offset: float) -> str:
    hours, minutes = divmod(abs(int(offset)) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02d}:{minutes:02d}" if offset else "UTC"


def offset_in(zone: str, instant: float) -> float:
    moment = datetime.fromtimestamp(min(max(instant, _EARLIEST), _LATEST), zone_named(zone))
    return (moment.utcoffset() or timedelta()).total_seconds()


def offsets_in(zone: str, instants: NDArray[np.float64]) -> NDArray[np.float64]:
    return _at_each(partial(offset_in, zone), instants)


def local_offset(zones: Sequence[str], written: float, instant: float) -> float:
    """What to add to an instant that was written with an offset. NaN if that cannot be told."""
    offsets = {offset_in(zone, instant) for zone in zones} or {written}
    if len(offsets) == 1:
        return offsets.pop()
    # The cell's own offset shows which zone is meant, unless it is only that of UTC.
    return written if written and written in offsets else math.nan


def local_offsets(
    zones: Sequence[str], written: NDArray[np.float64], instants: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The same for a column, in which a cell with no offset is on the local clock already."""
    offsets = np.zeros(len(instants))
    for offset in np.unique(written[~np.isnan(written)]).tolist():
        rows = (written == offset) & ~np.isnan(instants)
        offsets[rows] = _at_each(partial(local_offset, zones, offset), instants[rows])
    return offsets


def unknown_local_time(shown: str, zones: Sequence[str]) -> str:
    return (
        f"{shown} has no one local time, as the training offsets fit several time zones "
        f"({', '.join(zones)}); give the local time, or set time_zone"
    )


def zones_that_fit(instants: NDArray[np.float64], offsets: NDArray[np.float64]) -> tuple[str, ...]:
    """A zone for each way of keeping time that gives these offsets. The shortest name serves."""
    if not offsets.any():
        return UTC
    order = instants.argsort()
    instants, offsets = instants[order], offsets[order]
    changes = (np.diff(offsets) != 0) | (np.diff(instants // (4 * _WEEK)) != 0)
    telling = np.append(True, changes) | np.append(changes, True)
    stamps = list(zip(instants[telling].tolist(), offsets[telling].tolist(), strict=True))
    weeks = (instants[-1] + _WEEK * np.arange(_WEEKS_COMPARED)).tolist()
    by_future: dict[tuple[float, ...], str] = {}
    for zone in fixed_zone(offsets[0]), *_known_zones():
        if all(offset_in(zone, instant) == offset for instant, offset in stamps):
            by_future.setdefault(tuple(offset_in(zone, week) for week in weeks), zone)
    return tuple(by_future.values())


def transitions(
    zone: str, start: float, stop: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The instants at which a zone's offset changes, and the offset before each and after all."""
    days = np.arange(start, stop, SECONDS_A_DAY)
    offsets = offsets_in(zone, days)
    before = np.flatnonzero(np.diff(offsets))
    minutes = days[before, None] + np.arange(0, SECONDS_A_DAY + 1, 60)
    changed = offsets_in(zone, minutes.ravel()).reshape(minutes.shape) != offsets[before, None]
    return days[before] + 60 * changed.argmax(axis=1), np.append(offsets[before], offsets[-1])


@cache
def _known_zones() -> list[str]:
    # Some systems list their own setting among the zones.
    return sorted(available_timezones() - {"localtime"}, key=lambda name: (len(name), name))


def _at_each(
    offset_at: Callable[[float], float], instants: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Calls a function once for each day, and for each instant only on a day when it changes."""
    days, places = np.unique(np.nan_to_num(instants) // SECONDS_A_DAY, return_inverse=True)
    first, last = (
        np.array([offset_at(day * SECONDS_A_DAY) for day in edges.tolist()], np.float64)
        for edges in (days, days + 1)
    )
    offsets: NDArray[np.float64] = first[places]
    changing = (first != last)[places]
    offsets[changing] = list(map(offset_at, np.nan_to_num(instants[changing]).tolist()))
    return offsets
