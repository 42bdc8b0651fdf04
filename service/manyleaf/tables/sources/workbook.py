"""Excel's .xlsx workbooks."""

import re
import zipfile
from collections.abc import Collection, Generator, Sequence
from typing import IO, Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from manyleaf.errors import InputError
from manyleaf.tables.cells import cells_from_list
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import show, show_some
from manyleaf.tables.names import fold
from manyleaf.tables.sources import layout
from manyleaf.tables.sources.source import Request, Source, reading
from manyleaf.tables.sources.streams import DAMAGE, Stream, open_binary
from manyleaf.tables.table import Cells, Table

_CELL_START = re.compile(rb"<(?:\w+:)?c[\s>/]")
_COLUMN_LETTERS = re.compile(rb"""r\s*=\s*["']([A-Za-z]+)[0-9]""")
_ROW_NUMBERS = re.compile(rb"""r\s*=\s*["'][A-Za-z]*([0-9]{4,18})""")
# A sheet is held as a full rectangle, at 32 bytes a cell, however few of them are filled.
_CELL_BYTES = 32


class Workbook(Source):
    format = "xlsx"
    origin = "text"

    def __init__(self, stream: Stream, request: Request) -> None:
        super().__init__(stream, request)
        with reading(".xlsx", CalamineError, *DAMAGE), open_binary(stream.seekable()) as file:
            _check_sizes(file, request.limits)
            file.seek(0)
            sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), request.options.sheet)
            request.limits.check_shape(sheet.height, sheet.width)
            rows = sheet.to_python(empty_as_none=True)
        # The rows start at the first cell that is filled, but skip_rows counts from the top.
        above = sheet.start[0] if sheet.start else 0
        options = request.options
        if options.skip_rows is not None:
            options = options.model_copy(update={"skip_rows": max(0, options.skip_rows - above)})
        top = _as_text(rows[: (options.skip_rows or 0) + 2 * layout.MARGIN_ROWS])
        found = layout.find_layout(top, options, request.wanted, request.schema)
        self.names, self.named = found.names, found.header
        rows = rows[found.first_row :]
        bottom = _as_text(rows[-layout.MARGIN_ROWS :])
        footer = layout.footer_rows(bottom, len(self.names))
        self.findings += layout.footer_finding(bottom[len(bottom) - footer :])
        rows = rows[: len(rows) - footer]
        if len(self.names) > 1:
            rows = [row for row in rows if any(map(_is_filled, row))]
        self._columns = list(zip(*rows, strict=True)) or [()] * len(self.names)
        self.rows = len(rows)
        self.dialect.sheet, self.dialect.header = sheet.name, found.header
        self.dialect.skip_rows = above + found.skipped

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        yield Table(self.names, self.rows or 0, self._read, self.named)

    def _read(self, position: int) -> Cells:
        name, values = self.names[position], self._columns[position]
        cells = cells_from_list(name, values)
        # A workbook has only floats, but the class 2 should not come back as 2.0.
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
            filled = cells[~np.isnan(cells)]
            if len(filled) and ((filled == np.rint(filled)) & (np.abs(filled) < 2**53)).all():
                return pl.Series(cells, nan_to_null=True).cast(pl.Int64)
        return cells


def _is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def _as_text(rows: Sequence[Sequence[Any]]) -> layout.Grid:
    return [list(map(word_of, row)) for row in rows]


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> Any:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        matches = [wanted] if wanted in names else [n for n in names if fold(n) == fold(wanted)]
        if not matches:
            raise InputError(
                f"there is no sheet {show(wanted)}; set sheet to one of {show_some(names)}"
            )
        return book.get_sheet_by_name(matches[0])
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    filled, chosen = [], None
    for name in visible:
        if (sheet := book.get_sheet_by_name(name)).height:
            filled.append(name)
            chosen = sheet
    if len(filled) > 1:
        raise InputError(
            f"the workbook has several sheets; set sheet to one of {show_some(filled)}"
        )
    if chosen is None:
        raise InputError("the workbook is empty; give a header row of column names, then the rows")
    return chosen


def _check_sizes(file: IO[bytes], limits: Limits) -> None:
    """Refuses a workbook that would swell past the limits, before the reader allocates for it."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("the file is not an .xlsx workbook; save it as one, or as CSV")
        parts = archive.infolist()
        limits.check(
            "max_bytes", sum(part.file_size for part in parts), "the unzipped workbook has"
        )
        for part in parts:
            rows, columns, text = 1000, 1, b""
            # zipfile stops at the stated size, and then fails if the checksum says there is more.
            with archive.open(part) as stream:
                while chunk := stream.read(1 << 22):
                    text = text[-64:] + chunk
                    if _CELL_START.search(text):
                        rows = max([rows, *map(int, set(_ROW_NUMBERS.findall(text)))])
                        columns = max([columns, *map(_column, set(_COLUMN_LETTERS.findall(text)))])
            limits.check(
                "max_bytes",
                rows * columns * _CELL_BYTES if rows > 1000 else 0,
                "a sheet's range takes",
            )
            limits.check("max_columns", columns)


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[:8][::-1]))
