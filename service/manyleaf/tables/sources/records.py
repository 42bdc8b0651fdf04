"""CSV text as records: the separator, where a block may be cut, and the careful reader."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from manyleaf.tables.messages import count, error_at
from manyleaf.tables.sources.layout import MARGIN_ROWS, names_found

# A comma comes last: where another separator fits as well, the commas are decimal marks.
_SEPARATORS = "\t;|,"

# As separators, these stand for any run of spaces and tabs, and for one that is more than a space.
GAPS = (" ", "  ")
_QUOTED_OR_GAP = {
    gap: re.compile(rf'((?<!\S)"(?:[^"]|"")*+")|{run}')
    for gap, run in zip(GAPS, (r"[ \t]+", r"[ \t]{2,}|\t"), strict=True)
}

# polars reads a cell of any length, so the reader that checks its rows must too.
csv.field_size_limit(2**31 - 1)


def records(data: bytes, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return (record for record, _ in records_with_ends(data, separator, strict=strict))


def records_with_ends(
    data: bytes, separator: str, *, strict: bool = False
) -> Iterator[tuple[list[str], int]]:
    """Each record and the offset after it. The standard reader is slow, but takes stray quotes."""
    stream = io.BytesIO(data)
    lines = (line.decode().rstrip("\r\n") + "\n" for line in stream)
    if separator in GAPS:
        gap, separator = separator, "\t"
        lines = (_with_tabs(line, gap) for line in lines)
    for record in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
        yield record, stream.tell()


def _with_tabs(line: str, gap: str) -> str:
    # NumPy starts a header with # and a space.
    line = re.sub(r"^#[ \t]+(?=[^\W\d])", "#", line.strip())
    return _QUOTED_OR_GAP[gap].sub(lambda match: match[1] or "\t", line) + "\n"


def first_records(
    data: bytes, separator: str, skip_rows: int, most: int = 2 * MARGIN_ROWS
) -> list[list[str]]:
    """As far as they can be read, without blank lines."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows += filter(None, islice(records(data, separator), skip_rows, skip_rows + most))
    return rows


def find_separator(data: bytes, wanted: Sequence[str], skip_rows: int) -> str:
    """The one that shows the wanted names, or else that gives the most rows one width."""

    def merit(separator: str) -> tuple[int, int]:
        rows = first_records(data, separator, skip_rows)
        widths = Counter(map(len, rows))
        found = 0
        for row in rows[:MARGIN_ROWS]:
            # A lone name is a title, unless the file has one column.
            if found < len(wanted) and (len(row) > 1 or len(widths) == 1):
                found = max(found, names_found(row, wanted))
        del widths[1]
        return found, max(widths.values(), default=0)

    present = [separator for separator in _SEPARATORS if separator.encode() in data[: 1 << 16]]
    # Under a header of one name, a comma is a decimal mark. A tab then splits nothing.
    if present == [","] and (len(wanted) != 1 or b"," in data[: data.find(b"\n")]):
        return ","
    candidates = [*present, *(s for s in _SEPARATORS if s not in present)][: len(present) + 1]
    return max(candidates, key=merit)


def last_record_end(data: bytes, separator: str) -> int:
    """Where to cut a block that starts with a record; 0 if no record ends in it."""
    end = data.rfind(b"\n") + 1
    if data.find(b'"', 0, end) < 0 or count_bytes(data, '"', end) % 2 == 0:
        return end
    # The line ends inside quotes, or some quote is only an inch mark.
    mark = re.escape(separator[0].encode())
    cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^%b\n]*+' % mark
    whole = re.compile(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, mark, cell)).match(data, 0, end)
    return whole.end() if whole else 0


def count_bytes(data: bytes, character: str, end: int | None = None) -> int:
    """Several times as fast as bytes.count."""
    codes, step = np.frombuffer(data, np.uint8)[:end], 1 << 18
    parts = (codes[start : start + step] for start in range(0, len(codes), step))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)


def read_carefully(
    data: bytes, separator: str, names: Sequence[str], keeps_empty: bool
) -> pl.DataFrame:
    """A block as text. Drops blank lines and trailing separators, and names a ragged row."""
    width = len(names)
    # A header that ends in separators makes no promise of cells beneath them.
    least = next((position + 1 for position in reversed(range(width)) if names[position]), 1)
    rows: list[list[str]] = []
    try:
        for row in records(data, separator, strict=True):
            is_empty = width > 1 and not "".join(row).strip()
            if is_empty and (len(row) < max(least, 2) or not keeps_empty):
                continue
            if len(row) != width:
                found = f"it has {count(len(row), 'cell')} for {count(width, 'column')}"
                if 0 < len(row) < least:
                    problem = f"the row ends early: {found}; keep the separators of empty cells"
                    raise error_at(len(rows), names[len(row)], problem)
                if "".join(row[width:]).strip():
                    problem = (
                        f"{found}; name every column, and quote a cell that holds {separator[0]!r}"
                    )
                    raise error_at(len(rows), None, problem)
                row = (row + [""] * width)[:width]
            rows.append(row)
    except csv.Error as error:
        # Spaces after a closing quote are harmless, but the strict reader stops at them.
        closer = re.sub(rb'" +(?=[%b\r\n])' % re.escape(separator.encode()), b'"', data)
        if closer != data:
            return read_carefully(closer, separator, names, keeps_empty)
        problem = (
            f"this is not valid CSV ({error}); pair up its quotes, and double any within a cell"
        )
        raise error_at(len(rows), None, problem) from None
    columns = list(zip(*rows, strict=True)) or [()] * width
    frame = pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])
    return frame.select(pl.all().replace("", None))
