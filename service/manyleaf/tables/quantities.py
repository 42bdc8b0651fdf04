"""A column of text whose numbers have a unit: 450 zł, $1.2M, 5 kg or 45:00:00."""

from functools import cached_property

import numpy as np
import polars as pl

from manyleaf.core.arrays import Floats
from manyleaf.tables import durations, numerals

_TIME_OF_DAY = "^(?:[01]?[0-9]|2[0-3]):[0-9]{2}(?::|$)"
_AMOUNT = (
    f"^(?P<before>[^0-9]{{1,8}}[ .]|R|Rs|Rp|RM|kr|{numerals.CURRENCY_CODES}|[^0-9A-Za-z_]?)"
    "(?P<number>[0-9](?:[0-9.,' ]*[0-9])?)(?P<after>[^0-9]{0,24}|[^0-9]{0,10}m[23])$"
)
_FEW_UNITS = 8


class Quantities:
    """Numbers in another unit than the column's are not on its scale, so they stay unread."""

    def __init__(self, words: pl.Series, trained_unit: str | None) -> None:
        self._words, self._trained_unit = words, trained_unit

    @cached_property
    def unit(self) -> str:
        """The training rows' unit, or else the one that the cells have."""
        if self._trained_unit or self._parts is None:
            return self._trained_unit or ""
        if self._trained_unit is None and self.suffix:
            return str(self._parts["unit"][0])
        if self._trained_unit is None and self._mostly_durations:
            return durations.SECONDS
        currencies = self._parts.filter(pl.col("suffix") == "", pl.col("unit") != "")["unit"]
        return str(currencies[0]) if len(currencies) else ""

    @cached_property
    def suffix(self) -> str:
        """What follows every number, if they all have the same unit."""
        if self._parts is None or self._parts["unit"].n_unique() > 1:
            return ""
        return str(self._parts["suffix"][0])

    @property
    def has_words(self) -> bool:
        """Whether a bare number would lose how they are written, as for 5 kg or 45:00:00."""
        return bool(self.suffix) or self.unit == durations.SECONDS

    @property
    def written_units(self) -> list[str]:
        """The different units of the cells that are numbers."""
        if self._parts is None:
            return []
        numbers = self._parts.filter(pl.col("number").str.contains("^[+-]?[0-9.,' ]+$"))
        return numbers["unit"].unique(maintain_order=True).to_list()

    def apparent_units(self) -> list[str]:
        """What stands beside the numbers, if nearly every word is a number with one of a few."""
        words = self._words.unique(maintain_order=True)
        parts = words.str.extract_groups(_AMOUNT).struct.unnest().drop_nulls()
        units = (parts["before"] + parts["after"]).str.strip_chars().unique(maintain_order=True)
        if len(parts) < 0.9 * len(words) or len(units) > min(_FEW_UNITS, len(parts) // 3):
            return []
        # "class 1" to "class 30" are names, as are 1st to 30th.
        numbers = parts["number"].cast(pl.Float64, strict=False).to_numpy()
        is_numbering = (numbers % 1 == 0).all() and numbers.max() <= 2 * len(parts) + _FEW_UNITS
        return [] if is_numbering else list(filter(None, units))

    @property
    def bare(self) -> pl.Series:
        """The words without the column's unit and other dress."""
        if self._parts is None:
            return self._words
        return self._parts["number"].zip_with(
            self._parts["unit"].is_in(["", self.unit]), self._words
        )

    @cached_property
    def durations(self) -> Floats:
        """In seconds; NaN for a word that is none."""
        seconds = np.full(len(self._words), np.nan)
        for pattern in durations.PATTERNS:
            if not (fits := self._words.str.contains(pattern)).any():
                continue
            parts = self._words.filter(fits).str.extract_groups(pattern).struct.unnest()
            names = [name for name in durations.PART_SECONDS if name in parts.columns]
            amounts = parts.select(pl.col(names).cast(pl.Float64)).to_numpy()
            total = np.nan_to_num(amounts) @ [durations.PART_SECONDS[name] for name in names]
            if "minus" in parts.columns:
                total[parts["minus"].is_not_null().to_numpy()] *= -1
            seconds[fits.to_numpy()] = np.where(np.isnan(amounts).all(axis=1), np.nan, total)
        return seconds

    @property
    def are_durations(self) -> bool:
        """Whether they are lengths of time, of which some cannot be times of day."""
        is_clock = self._words.str.contains(_TIME_OF_DAY).to_numpy()
        if is_clock.all() or not self._mostly_durations:
            return False
        return bool((~np.isnan(self.durations) & ~is_clock).any())

    @property
    def _mostly_durations(self) -> bool:
        if not self._words.str.contains(durations.TELLING).any():
            return False
        return bool(2 * np.isnan(self.durations).sum() <= len(self._words))

    @cached_property
    def _parts(self) -> pl.DataFrame | None:
        """As numerals.split_unit gives them. None if the words are all bare."""
        words = self._words
        if not words.str.contains("[^0-9.,+eE-]|-$").any():
            return None
        currency = words.str.extract(f"({numerals.CURRENCY})").replace(numerals.SAME_CURRENCY)
        for pattern, replacement in numerals.REWRITES:
            words = words.str.replace_all(pattern, replacement)
        suffix = words.str.extract(numerals.WITH_SUFFIX, 2).fill_null("")
        suffix = suffix.str.replace(numerals.PLURAL, "$1")
        if (suffix != "").any():
            words = words.str.replace(numerals.WITH_SUFFIX, "$1")
        unit = currency.fill_null("") + suffix
        return pl.DataFrame({"number": words, "unit": unit, "suffix": suffix})
