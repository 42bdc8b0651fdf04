"""CSV and its relatives, read in blocks so that memory follows the numbers and not the text."""

import csv
import mmap
import re
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from manyleaf.errors import InputError
from manyleaf.tables import spill
from manyleaf.tables.matrix import Matrix
from manyleaf.tables.messages import rows_after
from manyleaf.tables.numerals import DecimalMark
from manyleaf.tables.sources import aligned, layout
from manyleaf.tables.sources.plain_numbers import PlainNumbers
from manyleaf.tables.sources.records import (
    GAPS,
    find_separator,
    last_record_end,
    read_carefully,
    records,
    records_with_ends,
)
from manyleaf.tables.sources.source import Request, Source, reading
from manyleaf.tables.sources.streams import read_ahead
from manyleaf.tables.sources.text_stream import TextStream
from manyleaf.tables.table import Cells, Table

BLOCK_BYTES = 8 << 20
# No real row is this long. An unclosed quote makes one of the rest of the file.
_LONGEST_RECORD = 256 << 20
_SURVEY_CELLS = 10_000
_SEPARATOR_LINE = re.compile(rb'"?sep=(.)"?\r?\n', re.IGNORECASE).match


class Delimited(Source):
    format = "csv"
    origin = "text"

    def __init__(self, text: TextStream, request: Request) -> None:
        super().__init__(text.stream, request)
        self._text = text
        # The decimal marks that the first rows showed.
        self._surveyed_marks: set[DecimalMark] = set()
        options = request.options
        head = self._head()
        # Excel's own way to state the separator.
        stated = _SEPARATOR_LINE(head)
        offset = stated.end() if stated else 0
        head, skip = head[offset:], options.skip_rows or 0
        given = options.separator or (
            stated[1].decode() if stated and stated[1] not in b'"\r' else None
        )
        separator = given or find_separator(head, request.wanted, skip)
        self._separator = given or aligned.find_gap(head, separator, request) or separator
        with reading("CSV", csv.Error):
            top = list(
                islice(records_with_ends(head, self._separator), skip + 2 * layout.MARGIN_ROWS)
            )
        grid: layout.Grid = [row for row, _ in top]
        if self._separator in GAPS and options.header is not False and request.wanted:
            grid = aligned.with_whole_titles(grid)
        found = layout.find_layout(grid, options, request.wanted, request.schema)
        self.names, self.named = found.names, found.header
        if self._separator in GAPS and len(self.names[0]) > 1:
            self.names = [self.names[0].removeprefix("#"), *self.names[1:]]
        first = self.first_data_row(grid, found)
        if not found.header and self.keeps_empty_rows:
            while first > skip and layout.is_empty(grid[first - 1], len(self.names)):
                first -= 1
        elif found.header and self._has_row_names(
            head[top[first - 1][1] :], [grid[found.skipped], *(row for row, _ in top[first:])]
        ):
            self.names = ["", *self.names]
        self._start = offset + (top[first - 1][1] if first else 0)
        first_row = head[self._start - offset :].partition(b"\n")[0]
        request.conventions.na_is_bare = head.startswith(b'"') and b'"' in first_row
        self.dialect.header, self.dialect.skip_rows = found.header, found.skipped
        if len(self.names) > 1:
            self.dialect.separator = self._separator[0]
        bare_commas = len(self.names) == 1 and self._separator != "," and b"," in head
        request.conventions.note_separator(self.dialect.separator, bare_commas=bare_commas)

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        names, separator, conventions = self.names, self._separator, self.request.conventions
        learning = self.request.schema is None
        numbers = PlainNumbers(len(names), separator[0], conventions, learning=learning)
        # A model has its kinds already, and a request's few rows should not be read twice.
        surveyed = 3 + _SURVEY_CELLS // len(names) // (1 if learning else 10)
        earlier = 0
        with closing(read_ahead(self._blocks())) as blocks:
            for index, block in enumerate(blocks):
                if index == 0:
                    with reading("CSV", csv.Error):
                        rows = list(islice(records(block, separator), surveyed))
                    numbers.survey(rows, set(positions).difference(as_text))
                    self._surveyed_marks = set(conventions.decimal.shown)
                conventions.na_is_bare = conventions.na_is_bare and b'"NA"' not in block
                plain = _single_spaced(block, separator) if separator in GAPS else block
                frame = numbers.read(plain) if plain else None
                if frame is None:
                    with rows_after(earlier):
                        text = read_carefully(block, separator, names, self.keeps_empty_rows)
                    frame = numbers.narrowed(text)
                earlier += frame.height
                self.request.limits.check_shape(earlier, len(names))
                self.dialect.encoding = self._text.encoding or "utf-8"
                yield self._table(frame, positions)

    def whole(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int] = ()
    ) -> Table:
        found = self._gather(positions, as_text, features)
        # A column that turns out to be text is needed as written from its first row.
        return found if isinstance(found, Table) else self.whole(positions, found, features)

    def _gather(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int]
    ) -> Table | set[int]:
        """Numeric features go straight to their places in the matrix, so they are held once."""
        matrix: Matrix = np.empty((0, len(features)), order="F")
        places = {position: place for place, position in enumerate(features)}
        others: list[Table] = []
        texts: list[set[int]] = []
        rows = 0
        decimal = self.request.conventions.decimal
        with closing(read_ahead(self.batches(positions, as_text))) as tables:
            for table in tables:
                columns = {position: pl.Series(table.read(position)) for position in positions}
                texts.append({p for p, cells in columns.items() if cells.dtype == pl.String})
                if texts[-1] != texts[0]:
                    continue
                if rows + table.rows > len(matrix):
                    matrix = self._with_room(matrix[:rows], table.rows)
                part = matrix[rows : rows + table.rows]
                placed = {p for p in places if columns[p].dtype.is_numeric()}
                for position in placed:
                    part[:, places[position]] = columns.pop(position).to_numpy()
                others.append(replace(table, read=columns.__getitem__))
                rows += table.rows
        if texts[-1] != texts[0] or decimal.shown != self._surveyed_marks:
            return texts[-1]
        rest, matrix = self.joined(others), matrix[:rows]

        def read(position: int) -> Cells:
            return matrix[:, places[position]] if position in placed else rest.read(position)

        return replace(rest, read=read, matrix=matrix)

    def _with_room(self, filled: Matrix, more: int) -> Matrix:
        """Room that is never written takes no memory, so the guess is generous."""
        stream, rows = self._text.stream, len(filled) + more
        if len(filled):
            rows *= 2
        elif stream.size > BLOCK_BYTES:
            rows = int(rows * stream.size / BLOCK_BYTES * (4 if stream.compression else 1.2))
        rows = min(rows, max(len(filled) + more, self.request.limits.max_cells // len(self.names)))
        matrix: Matrix
        if spill.is_large(shape := (rows, filled.shape[1]), np.float64):
            matrix = spill.on_disk(shape, np.float64)
        else:
            # NumPy would ask for huge pages, and the first write to one claims all of it.
            memory = mmap.mmap(-1, 8 * rows * shape[1] or 1, access=mmap.ACCESS_COPY)
            matrix = np.ndarray(shape, np.float64, memory, order="F")
        matrix[: len(filled)] = filled
        return matrix

    def _table(self, frame: pl.DataFrame, positions: Sequence[int]) -> Table:
        columns = frame.get_columns()
        used = {position: columns[position] for position in positions}
        return Table(self.names, frame.height, used.__getitem__, self.named)

    def _head(self) -> bytes:
        """Whole lines from the start, enough to hold a title, the header and some rows."""
        lines = (self.request.options.skip_rows or 0) + 2 * layout.MARGIN_ROWS
        size = 1 << 16
        self._old_mac = False
        while True:
            with closing(self._text.chunks(size)) as chunks:
                head, is_all = next(chunks, b""), not next(chunks, b"")
            # Further down, a NUL may be the padding of a fixed-width export.
            if b"\0" in head.partition(b"\n")[0]:
                raise InputError(
                    "the file is not text, a workbook, Parquet, Arrow or .npy; "
                    "if it is UTF-16 with no byte-order mark, set encoding to utf-16-le"
                )
            self._old_mac = head.count(b"\r") > 2 * head.count(b"\n")
            head = self._with_newlines(head)
            if is_all:
                return head
            if head.count(b"\n") > (lines if size < 1 << 20 else 2):
                return head[: head.rfind(b"\n") + 1]
            _check_record(size)
            size *= 4

    def _with_newlines(self, text: bytes) -> bytes:
        return text.replace(b"\r", b"\n") if self._old_mac else text

    def _blocks(self) -> Generator[bytes]:
        """Whole records, from the first row of data to the last."""
        skip, rest = self._start, b""
        held: bytes | None = None
        is_empty = re.compile(b"[%b]*+" % re.escape(self._blank)).fullmatch
        with closing(self._text.chunks(BLOCK_BYTES)) as chunks:
            for chunk in chunks:
                rest, skip = rest + self._with_newlines(chunk[skip:]), max(0, skip - len(chunk))
                # A short end joins the block before it, so that a footer is never cut in two.
                if len(rest) >= BLOCK_BYTES // 2 and (
                    end := last_record_end(rest, self._separator)
                ):
                    block, rest = rest[:end], rest[end:]
                    # Only what follows them shows whether empty rows end the table.
                    if held is not None and len(held) < _LONGEST_RECORD and is_empty(block):
                        block = held + block
                    elif held is not None:
                        yield held
                    held = block
                _check_record(len(rest))
        yield self._without_footer((held or b"") + rest)

    def _without_footer(self, block: bytes) -> bytes:
        if len(self.names) < 2:
            return block
        starts = [end := self._filled_end(block)]
        bottom: list[list[str]] = []
        while starts[-1] and len(bottom) < layout.MARGIN_ROWS:
            start = block.rfind(b"\n", 0, starts[-1] - 1) + 1
            line = block[start : starts[-1]]
            if line.count(b'"') % 2 or b"\r" in line.rstrip():
                break
            starts.append(start)
            row = next(records(line, self._separator))
            is_prose = self._separator in GAPS and len(row) != len(self.names)
            bottom.insert(0, [" ".join(row)] if is_prose and layout.is_prose(row) else row)
        rows = layout.footer_rows(bottom, len(self.names), self.request.schema)
        if rows:
            self.report(layout.footer_finding(bottom[-rows:]))
            return block[: self._filled_end(block[: starts[rows]])]
        mark = self._separator.encode()
        empty = sum(mark in line for line in block[end:].splitlines()) if mark.strip(b" ") else 0
        return block if empty and self.keeps_last_rows(empty) else block[:end]

    @property
    def _blank(self) -> bytes:
        """The characters of a row with nothing in it."""
        return b' \t\r\n"' + self._separator.encode()

    def _filled_end(self, block: bytes) -> int:
        """The end of the last line with something in it."""
        last = block.rfind(b"\n", 0, -1) + 1
        if block[last:].strip(self._blank):
            return len(block)
        filled = len(block.rstrip(self._blank))
        end = filled and (block.find(b"\n", filled) + 1 or len(block))
        # A lone quote opens or closes a cell.
        return len(block) if block.count(b'"', end) % 2 else end

    def _has_row_names(self, body: bytes, grid: layout.Grid) -> bool:
        """R and pandas start each row with its quoted name or its number, under no header."""
        header, *rows = filter(None, grid)
        if not all(len(row) == len(header) + 1 and row[-1].strip() for row in rows):
            return False
        labels = [row[0] for row in rows]
        counts = ([str(start + row) for row in range(len(rows))] for start in (0, 1))
        is_numbered = self._separator in GAPS and bool(rows) and labels in counts
        return is_numbered or (body.startswith(b'"') and len(set(labels)) == len(rows))


def _single_spaced(block: bytes, gap: str) -> bytes | None:
    """The block as polars can read it, unless its cells may hold spaces."""
    if gap != " " or b'"' in block or b"#" in block:
        return None
    return b"\n".join(map(b" ".join, map(bytes.split, block.split(b"\n"))))


def _check_record(size: int) -> None:
    if size > _LONGEST_RECORD:
        raise InputError(
            f"a row is over the limit of {_LONGEST_RECORD:,} bytes; "
            "check that its quotes are paired and its lines end"
        )
