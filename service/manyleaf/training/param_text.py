"""Lists and mappings as a command line spells them: JSON, `1,0`, `a=1,b=0` or `a,b;c`."""

import csv
import json
from contextlib import suppress
from typing import Any


def structure_of(text: str, *, is_grouped: bool) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if is_grouped:
        is_word = text in ("shared", "per_output")
        return text if is_word else [_entries(group) for group in text.split(";")]
    entries = _entries(text)
    if entries and all("=" in entry for entry in entries):
        pairs = (entry.rpartition("=") for entry in entries)
        return {name.strip(): _value(value) for name, _, value in pairs}
    return text if len(entries) < 2 else list(map(_value, entries))


def _entries(text: str) -> list[str]:
    """A name that holds a comma can be quoted."""
    try:
        return [entry.strip() for entry in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error as error:
        raise ValueError(str(error)) from None


def _value(text: str) -> int | float | str | None:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return None if text.strip() in ("", "null") else text.strip()
