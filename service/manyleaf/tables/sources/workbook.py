"""Workbooks: .xlsx, .xls, .xlsb and .ods."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Generator, Sequence
from functools import partial
from tempfile import NamedTemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from manyleaf.errors import InputError
from manyleaf.tables.cells import cells_from_list
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.messages import show, show_some
from manyleaf.tables.names import fold
from manyleaf.tables.numerals import LONG
from manyleaf.tables.sources import layout, workbook_trial
from manyleaf.tables.sources.source import Request, Source, reading
from manyleaf.tables.sources.streams import DAMAGE, Stream, open_binary
from manyleaf.tables.sources.workbook_parts import HAS_PASSWORD, Survey, survey
from manyleaf.tables.table import Cells, Table


class Workbook(Source):
    origin = "text"

    def __init__(self, stream: Stream, request: Request) -> None:
        super().__init__(stream, request)
        with (
            reading("as a workbook", CalamineError, UnicodeError, *DAMAGE),
            open_binary(stream.seekable()) as file,
        ):
            facts = survey(file, request.limits)
            self.format, has_merges = facts.format, facts.may_have_merges
            file.seek(0)
            book = (
                _open_after_trial(file, facts)
                if facts.may_swell
                else CalamineWorkbook.from_filelike(file)
            )
            # Looking for merged cells reads the sheet a second time.
            load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
            sheet = self._choose_sheet(book, load)
            rows = sheet.to_python(empty_as_none=True)
        # The rows start at the first cell that is filled, but skip_rows counts from the top.
        above = sheet.start[0] if sheet.start else 0
        options = request.options
        if options.skip_rows is not None:
            options = options.model_copy(update={"skip_rows": max(0, options.skip_rows - above)})
        top = _as_text(rows[: (options.skip_rows or 0) + 2 * layout.MARGIN_ROWS])
        found = layout.find_layout(top, options, request.wanted, request.schema)
        self.names, self.named = found.names, found.header
        first = self.first_data_row(top, found)
        if has_merges:
            _fill_merged(rows, first, sheet, facts.memory)
        rows = rows[first:]
        if len(self.names) > 1:
            rows = self._without_footer(rows)
            rows = rows if self.keeps_empty_rows else list(filter(_has_cells, rows))
        self._columns = list(zip(*rows, strict=True)) or [()] * len(self.names)
        self.rows = len(rows)
        self.dialect.sheet, self.dialect.header = sheet.name, found.header
        self.dialect.skip_rows = above + found.skipped

    def _choose_sheet(self, book: CalamineWorkbook, load: Callable[[str], Any]) -> Any:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if (asked := self.request.options.sheet) is not None:
            matches = [asked] if asked in names else [n for n in names if fold(n) == fold(asked)]
            if not matches:
                raise InputError(
                    f"there is no sheet {show(asked)}; set sheet to one of {show_some(names)}"
                )
            return load(matches[0])
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        wanted = list(dict.fromkeys(self.request.wanted))
        filled, tables, chosen = [], 0, None
        for sheet in map(load, visible):
            if sheet.height:
                filled.append(sheet.name)
                is_table = len(visible) > 1 and _has_names(sheet, wanted)
                tables += is_table
                chosen = sheet if is_table or chosen is None else chosen
        if chosen is None:
            raise InputError(
                "the workbook is empty; give a header row of column names, then the rows"
            )
        if len(filled) > 1:
            if tables != 1:
                raise InputError(
                    f"the workbook has several sheets; set sheet to one of {show_some(filled)}"
                )
            self.report([f"only sheet {show(chosen.name)} has the columns, so it alone was read"])
        return chosen

    def _without_footer(self, rows: list[list[Any]]) -> list[list[Any]]:
        end = _filled_end(rows)
        bottom = _as_text(rows[max(0, end - layout.MARGIN_ROWS) : end])
        if footer := layout.footer_rows(bottom, len(self.names), self.request.schema):
            self.report(layout.footer_finding(bottom[-footer:]))
            return rows[: _filled_end(rows[: end - footer])]
        return rows if self.keeps_last_rows(len(rows) - end) else rows[:end]

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        yield Table(self.names, self.rows or 0, self._read, self.named)

    def _read(self, position: int) -> Cells:
        name, values = self.names[position], self._columns[position]
        cells = cells_from_list(name, values)
        # A workbook has only floats, but the class 2 should not come back as 2.0.
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
            filled = cells[~np.isnan(cells)]
            if len(filled) and ((filled == np.rint(filled)) & (np.abs(filled) < LONG)).all():
                return pl.Series(cells, nan_to_null=True).cast(pl.Int64)
        return cells


def _open_after_trial(file: IO[bytes], facts: Survey) -> CalamineWorkbook:
    # calamine gives a file's own fault only when the name's suffix tells it the format.
    with NamedTemporaryFile(suffix=f".{facts.format}") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        command = [sys.executable, "-P", workbook_trial.__file__, copy.name, str(facts.memory)]
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if trial.returncode == -signal.SIGABRT:
            raise _too_large(facts.memory)
        if trial.returncode:
            raise CalamineError(trial.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        try:
            return CalamineWorkbook.from_path(copy.name)
        except PasswordError:
            raise InputError(HAS_PASSWORD) from None


def _too_large(memory: int) -> InputError:
    return InputError(
        f"the workbook takes over {memory // 10**6:,} MB to lay out, far more than its size; "
        "delete any cell that lies far from the table, and shorten any long text that many "
        "cells repeat"
    )


def _fill_merged(rows: list[list[Any]], first_row: int, sheet: Any, memory: int) -> None:
    """Cells merged down a column show one value for several rows, but only the first holds it."""
    above, left = sheet.start
    reached: dict[int, int] = {}
    copied = 0
    for (top, column), (bottom, last_column) in sorted(sheet.merged_cell_ranges or ()):
        top, place = top - above, column - left
        if (
            column == last_column
            and 0 <= place < sheet.width
            and top >= reached.get(place, first_row)
        ):
            reached[place] = bottom - above + 1
            for row in rows[top + 1 : reached[place]]:
                row[place] = cell = rows[top][place]
                copied += len(cell) if isinstance(cell, str) else 0
    if copied > memory:
        raise _too_large(memory)


def _filled_end(rows: Sequence[Sequence[Any]]) -> int:
    return next((end for end in range(len(rows), 0, -1) if _has_cells(rows[end - 1])), 0)


def _has_cells(row: Sequence[Any]) -> bool:
    return type(row[0]) is float or any(map(_is_filled, row))


def _is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def _as_text(rows: Sequence[Sequence[Any]]) -> layout.Grid:
    return [list(map(word_of, row)) for row in rows]


def _has_names(sheet: Any, names: Sequence[str]) -> bool:
    top = _as_text(sheet.to_python(nrows=layout.MARGIN_ROWS))
    return bool(names) and any(layout.names_found(row, names) == len(names) for row in top)
