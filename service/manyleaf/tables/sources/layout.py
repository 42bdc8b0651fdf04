"""Where the table lies in a sheet or a CSV file: below its title, above its totals and notes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from manyleaf.errors import InputError
from manyleaf.tables.conventions import BOOLEAN_WORDS, MARKERS
from manyleaf.tables.dates import date_format, time_format
from manyleaf.tables.dictionary import UNSEEN
from manyleaf.tables.messages import count, show, show_some
from manyleaf.tables.names import fold, tidy
from manyleaf.tables.numerals import readings
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.schema import Schema, default_names

type Grid = Sequence[Sequence[str]]

# How far from each end of a file titles and notes are looked for.
MARGIN_ROWS = 30

_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|gesamt|totale|totaal):?").fullmatch
_AVERAGE = re.compile(r"(?i)(?:average|mean):?").fullmatch
_NOTE = re.compile(
    r"(?i)(?:sources?|notes?|generated|exported)\b[: ]|[*©] ?\S|# ?[^\s0-9]|\(\d+ rows?|```"
).match


class Layout(NamedTuple):
    names: Sequence[str]
    header: bool
    # The rows above the header, or above the data if there is no header.
    skipped: int

    @property
    def first_row(self) -> int:
        return self.skipped + self.header


def find_layout(
    top: Grid, options: ReadOptions, wanted: Sequence[str], schema: Schema | None
) -> Layout:
    filled = [_filled(row) for row in top]
    start = options.skip_rows or 0
    rows = [index for index in range(start, len(top)) if filled[index]]
    if not rows:
        raise InputError("the file is empty; give a header row of column names, then the rows")
    named = None
    if options.skip_rows is None:
        widest = max(filled)
        rows = rows[:MARGIN_ROWS]
        if options.header is not False:
            # A title may be the very name of the target.
            roomy = [index for index in rows if filled[index] > 1 or widest < 3]
            named = _best_named(top, roomy, wanted)
        headerless = options.header is False or bool(schema and schema.unnamed)
        titles = (_is_title(top, filled, index, widest, schema, headerless) for index in rows)
        start = next((i for i, title in zip(rows, titles, strict=True) if not title), rows[0])
    else:
        start = rows[0]
        named = _best_named(top, [start], wanted)
    if named is not None and options.header is not False:
        start = named
    header = options.header
    if header is None:
        header = named is not None or schema is None or _has_header(top[start], schema)
    if header:
        return Layout([tidy(cell) for cell in top[start]], True, start)
    return Layout(default_names(len(top[start])), False, start)


def is_empty(row: Sequence[str], width: int) -> bool:
    """Whether a row has all its cells and nothing in them, unlike a blank line."""
    return max(1, len(row)) >= width and not _filled(row)


def names_found(row: Sequence[str], wanted: Sequence[str]) -> int:
    if (exact := len(set(wanted).intersection(row))) == len(wanted):
        return exact
    return len(set(map(fold, wanted)).intersection(map(fold, row)))


def holds_values(row: Sequence[str]) -> bool:
    """Whether a row is more likely data than names."""
    cells = [cell.strip() for cell in row[:200] if cell.strip()]
    return 2 * sum(map(is_value, cells)) >= len(cells) > 0


def is_prose(words: Sequence[str]) -> bool:
    return bool(_NOTE(" ".join(words))) or not any(map(is_value, words))


def footer_rows(bottom: Grid, width: int, schema: Schema | None) -> int:
    """How many of the last rows are blank, notes or totals."""
    if width < 2:
        return 0
    end = len(bottom)
    while end and _filled(bottom[end - 1]) <= 1:
        end -= 1
    # A row with one cell can be data, unless a gap sets it apart or it reads like a note.
    stop, apart = end, False
    for index in range(end, len(bottom)):
        if not _filled(row := bottom[index]):
            apart = end > 0
            continue
        text = _first_cell(row)
        sentence = " " in text and (apart or len(row) == 1)
        is_note = sentence or _NOTE(text) or (apart and len(row) < width)
        if not is_note or is_value(text) or is_category(text, schema):
            stop = index + 1
    if stop == end:
        while stop > 1 and _is_total(bottom[:stop], schema):
            stop -= 1
        # By itself, Average is more likely a grade.
        if not any(_TOTAL(_first_cell(row)) for row in bottom[stop:end]):
            stop = end
    return len(bottom) - stop


def footer_finding(footer: Grid) -> list[str]:
    if not (rows := [row for row in footer if _filled(row)]):
        return []
    start = show(_first_cell(rows[0]))
    return [f"{count(len(rows), 'row')} at the end, from {start}, left out as totals or notes"]


def _is_total(rows: Grid, schema: Schema | None) -> bool:
    """Whether the last row sums up the others."""
    label = _first_cell(rows[-1])
    if not (_TOTAL(label) or _AVERAGE(label)) or is_category(label, schema):
        return False
    others = [cell.strip() for cell in rows[-1] if cell.strip().strip("-")][1:]
    # Where other rows say Total too, it is a category.
    return label not in map(_first_cell, rows[:-1]) and all(map(readings, others))


def _best_named(top: Grid, rows: Sequence[int], wanted: Sequence[str]) -> int | None:
    best, most, is_setting = None, 0, False
    for index in rows:
        found = names_found(row := top[index], wanted)
        is_better = is_setting and _filled(row) > 2 and not any(map(is_value, row))
        if found > most or (found == most and is_better):
            # A line such as "Target:,price" may stand above the header.
            best, most, is_setting = index, found, _filled(row) == 2 and bool(row[0].strip())
        if most == len(wanted) and not is_setting:
            break
    return best


def _is_title(
    top: Grid,
    filled: Sequence[int],
    index: int,
    widest: int,
    schema: Schema | None,
    headerless: bool,
) -> bool:
    row = top[index]
    text = _first_cell(row)
    if filled[index] == widest or is_value(text) or is_category(text, schema):
        return False
    if row[0].startswith("#") or len(row) < widest:
        return True
    if index + 1 < len(top) and not filled[index + 1] and filled[index] <= 2:
        return True
    # With no header beneath it, a lone word is as likely to be the first row's only value.
    if headerless and " " not in text:
        return False
    return filled[index] == 1 and (widest > 2 or bool(row[0].strip()))


def _has_header(row: Sequence[str], schema: Schema) -> bool:
    """For a file to predict, in which no feature's name was found."""
    if not schema.unnamed:
        return True
    cells = [cell.strip() for cell in row if cell.strip()]
    if len(cells) > 1 and cells == [str(number) for number in range(len(cells))]:
        raise InputError("the first row, 0, 1 and so on, may be names or values; set header")
    words = {*MARKERS, *schema.spelling.missing}
    booleans = BOOLEAN_WORDS if "boolean" in schema.feature_kinds else ("true", "false")
    for cell in cells[:200]:
        if cell in words or cell.lower() in booleans or is_value(cell):
            return False
        if any(f.dictionary[cell] is not UNSEEN for f in schema.features if f.categories):
            return False
    # A word that is no value could still be a category that training never saw.
    if len(cells) <= schema.feature_kinds.count("category"):
        raise InputError(f"the first row ({show_some(cells)}) may be names or values; set header")
    return True


def is_category(cell: str, schema: Schema | None) -> bool:
    features = () if schema is None or schema.plain else schema.features
    return any(cell in feature.dictionary for feature in features if feature.categories)


def is_value(cell: str) -> bool:
    return bool(readings(cell) or date_format(cell, True) or time_format(cell))


def _filled(row: Sequence[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def _first_cell(row: Sequence[str]) -> str:
    return next(filter(None, map(str.strip, row)), "")
