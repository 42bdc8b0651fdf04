"""A category's position among the ones that training saw."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import cached_property

import numpy as np

from manyleaf.tables import dates, durations
from manyleaf.tables.messages import CellError, show
from manyleaf.tables.numerals import LONG, in_ascii, without_neutral

# Both are NaN. They are told apart by identity, which list.count also tries first.
MISSING = float("nan")
UNSEEN = float("nan")

_WHOLE = re.compile(r"([+-]?[0-9]{1,100})(?:\.0*)?").fullmatch
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]+").fullmatch
_MAY_BE_TEMPORAL = re.compile(r"(?=.{0,40}$)(?:[0-9]{1,4}[-/.:年 ]|[A-Z][a-z]{2,8} |P[0-9T])").match
_BOOLEANS = {"true": 1, "false": 0}


def word_of(value: object) -> str:
    """A cell as a category's name. 7, 7.0 and "7" all give "7"; a missing cell gives ""."""
    if isinstance(value, str):
        return without_neutral(unicodedata.normalize("NFC", value.rstrip("\0").strip()))
    if value is None or value != value:
        return ""
    if isinstance(value, datetime):
        return str(value).removesuffix("+00:00").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def plain_spelling(word: str) -> str:
    """The same for Oslo, OSLO and "Oslo."."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().rstrip(".").split())


def _loose_key(word: str, exact: bool) -> Hashable:
    text = word if exact else in_ascii(word)
    if whole := _WHOLE(text):
        return int(whole[1])
    if _FRACTION(text):
        return float(text.replace(",", "."))
    folded = plain_spelling(word)
    return _BOOLEANS.get(folded, word if exact else folded)


def _temporal_keys(word: str) -> Sequence[Hashable]:
    """The same for a date, a time or a duration however it is spelled. Midnight is its day."""
    if not _MAY_BE_TEMPORAL(word := in_ascii(word)):
        return []
    if len(instants := set(dates.date_readings(word).values())) == 1:
        instant = instants.pop()
        day, clock = divmod(instant + (dates.written_offset(word) or 0), dates.SECONDS_A_DAY)
        return [("instant", instant)] + [("day", day)] * (not clock)
    # A column of durations gives its categories as numbers.
    readings = durations.reading(word), dates.time_reading(word)
    return [seconds for seconds in readings if seconds is not None][:1]


class Dictionary(dict[object, float]):
    """`dictionary[cell]` is a position, MISSING or UNSEEN. An exact hit runs no Python.

    Other cells match the one category, if there is just one, that is the same number (a
    spreadsheet turns 007 into 7), date or time or, unless `exact`, differs only in case or spacing.
    """

    def __init__(self, words: Sequence[str], exact: bool = False) -> None:
        super().__init__(zip(words, map(float, range(len(words))), strict=True))
        self._words, self._exact = words, exact
        self[None] = MISSING
        if len(words) <= 10_000:
            codes = (word for word in words if word.isascii() and word.isdigit() and len(word) < 16)
            self.update({int(word): self[word] for word in codes if word == str(int(word))})

    def __missing__(self, cell: object) -> float:
        if not (word := word_of(cell)):
            return MISSING
        if isinstance(cell, float) and LONG <= abs(cell) < math.inf:
            if self._loose.get(("rounded", cell)) is UNSEEN:
                raise CellError(
                    f"{show(cell)} has lost the digits that tell its category from another; "
                    "give it as text, or as a 64-bit integer"
                )
            return self._loose.get(("rounded", cell), UNSEEN)
        if word in self:
            return self[word]
        if (position := self._loose.get(_loose_key(word, self._exact))) is not None:
            return position
        return next((self._loose[k] for k in _temporal_keys(word) if k in self._loose), UNSEEN)

    def __reduce__(self) -> tuple[object, ...]:
        # A copy of MISSING would not be MISSING.
        return Dictionary, (self._words, self._exact)

    @cached_property
    def _loose(self) -> dict[Hashable, float]:
        loose: dict[Hashable, float] = {}
        for word in self._words:
            keys = [key := _loose_key(word, self._exact)]
            if isinstance(key, int) and abs(key) >= LONG:
                keys.append(("rounded", float(key)))
            elif isinstance(key, float) and abs(key) < 2**24 and float(np.float32(key)) == key:
                # A column of float32 calls 0.10000000149011612 just 0.1.
                keys = list({key, float(str(np.float32(key)))})
            elif isinstance(key, str):
                keys += _temporal_keys(word)
            for key in keys:
                loose[key] = UNSEEN if key in loose else self[word]
        return loose
