"""A look through a workbook's XML, before the reader allocates anything for it."""

import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits

# The far places of filled cells. A cell that is only formatted ends in />.
_FAR_COLUMNS = re.compile(rb"""r=["']([A-Z]{2,8})[0-9]+["'][^>/]{0,200}>""")
_FAR_ROWS = re.compile(rb"""r=["'][A-Z]+([0-9]{4,18})["'][^>/]{0,200}>""")
# A sheet is held as a full rectangle, at 32 bytes a cell, however few of them are filled.
_MOST_EMPTY_CELLS = 30_000_000
_TWO_LETTER_COLUMNS = 702


class Survey(NamedTuple):
    has_merges: bool


def survey(file: IO[bytes], limits: Limits) -> Survey:
    """Refuses a workbook that would swell past the limits."""
    has_merges = False
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("the file is not an .xlsx workbook; save it as one, or as CSV")
        parts = archive.infolist()
        limits.check(
            "max_bytes", sum(part.file_size for part in parts), "the unzipped workbook has"
        )
        for part in parts:
            most_cells, may_be_vast = _MOST_EMPTY_CELLS + part.file_size, False
            is_far = _far_place(most_cells)
            for text in _texts(archive, part):
                has_merges = has_merges or b"mergeCell" in text
                may_be_vast = may_be_vast or bool(is_far(text))
            if may_be_vast:
                _check_reach(_texts(archive, part), most_cells)
    return Survey(has_merges)


def _far_place(most_cells: int) -> Callable[[bytes], object]:
    """Finds a place that could make a sheet too large. It is quicker than reading every place."""
    most_rows = str(most_cells // _TWO_LETTER_COLUMNS)
    row = f"(?:[{most_rows[0]}-9]|[0-9][0-9])[0-9]{{{len(most_rows) - 1}}}"
    return re.compile(f"""r=["'][A-Z](?:[A-Z][A-Z]|[A-Z]?{row})""".encode()).search


def _texts(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """They overlap, so that each tag is whole in one."""
    text = b""
    # zipfile stops at the stated size, and then fails if the checksum says there is more.
    with archive.open(part) as stream:
        while chunk := stream.read(1 << 20):
            yield (text := text[-256:] + chunk)


def _check_reach(texts: Iterator[bytes], most_cells: int) -> None:
    rows, columns = 999, 26
    for text in texts:
        rows = max([rows, *map(int, set(_FAR_ROWS.findall(text)))])
        columns = max([columns, *map(_column, set(_FAR_COLUMNS.findall(text)))])
    if rows * columns > most_cells:
        raise InputError(
            f"a sheet reaches {rows:,} rows and {columns:,} columns but is nearly empty; "
            "delete the cells that lie far from the table"
        )


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
