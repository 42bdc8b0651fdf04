"""Weka's ARFF, with dense or sparse rows."""

import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import batched, chain, islice
from typing import NamedTuple

import polars as pl

from manyleaf.errors import InputError
from manyleaf.tables.messages import count, error_at, show
from manyleaf.tables.names import tidy
from manyleaf.tables.sources.plain_numbers import is_vast
from manyleaf.tables.sources.source import (
    BATCH_CELLS,
    Request,
    Source,
    check_filled,
    is_nearly_empty,
)
from manyleaf.tables.sources.text_stream import TextStream
from manyleaf.tables.table import Cells, Table

_CHUNK_BYTES = 1 << 20
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)(.*)").fullmatch
# A value and what ends it: a comma, a tab, or the line's end with any comment.
_VALUE = re.compile(rf"\s*+({_QUOTED}|[^,\t%]*+)(?:\s*+(,)|\s*+(?:%.*)?$|\s*?(\t))").match
_SPARSE_VALUE = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,}}]*+)\s*+,?").match
_SPARSE_END = re.compile(r"\s*+\}\s*+(?:%.*)?").fullmatch
_IS_INTRICATE = re.compile("['\"%\t]").search
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Java's letters for the parts of a date.
_DATE_PARTS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"},
    **{"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "mm": "%M", "ss": "%S", "'T'": "T"},
}


class Attribute(NamedTuple):
    name: str
    # numeric, nominal, string or date.
    type: str
    # What a sparse row means by leaving it out.
    absent: str
    date_format: str | None = None


class Arff(Source):
    format = "arff"
    origin = "text"

    def __init__(self, text: TextStream, request: Request) -> None:
        super().__init__(text.stream, request)
        self._text = text
        self._attributes: list[Attribute] = []
        with closing(self._lines()) as lines:
            for index, line in enumerate(lines):
                if line.lower().startswith("@data"):
                    self._header_lines = index + 1
                    break
                if line.lower().startswith("@attribute"):
                    self._attributes.append(_attribute(line))
                    request.limits.check("max_columns", len(self._attributes))
            else:
                raise InputError("the ARFF file has no @data line; add it above the rows")
        if not self._attributes:
            raise InputError("the ARFF file has no @attribute lines; declare each column")
        self.names = [attribute.name for attribute in self._attributes]
        self.categorical = {p for p, a in enumerate(self._attributes) if a.type == "nominal"}
        self._absent = [attribute.absent for attribute in self._attributes]
        request.conventions.note_separator(",", bare_commas=False)

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        with closing(self._cells(bounded=False)) as batches:
            for cells in batches:
                yield self._table(cells, as_text)

    def whole(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int] = ()
    ) -> Table:
        return self._table(pl.concat(self._cells(bounded=True), rechunk=True), as_text)

    def _table(self, cells: pl.Series, as_text: Collection[int]) -> Table:
        width = len(self.names)

        @cache
        def read(position: int) -> Cells:
            column = cells.gather_every(width, position).str.strip_chars()
            column = column.set(column == "?", None)
            return column if position in as_text else _typed(column, self._attributes[position])

        return Table(self.names, len(cells) // width, read, categorical=self.categorical)

    def _cells(self, *, bounded: bool) -> Generator[pl.Series]:
        """Batches of rows, each with its cells end to end. `bounded` is for holding them all."""
        width, rows, stated = len(self.names), 0, 0
        # Each sparse row repeats the words for its absent values, at 16 letters to a cell.
        row_cost = width + sum(map(len, self._absent)) // 16
        with closing(self._lines()) as lines:
            body = enumerate(islice(lines, self._header_lines, None))
            for batch in batched(body, max(1, BATCH_CELLS // 4 // row_cost), strict=False):
                rows += len(batch)
                self.request.limits.check_shape(rows, width)
                if bounded:
                    stated += sum(1 + line.count(",") + line.count("\t") for _, line in batch)
                    check_filled(rows, width, stated)
                    if is_nearly_empty(rows, row_cost - width, stated):
                        raise InputError(
                            "the ARFF file's nominal values are too long; shorten them"
                        )
                cells = chain.from_iterable(self._row(index, line) for index, line in batch)
                self.dialect.encoding = self._text.encoding or "utf-8"
                yield pl.Series(list(cells), dtype=pl.String)
        if not rows:
            yield pl.Series(dtype=pl.String)

    def _row(self, index: int, line: str) -> list[str]:
        if line.startswith("{"):
            return self._sparse_row(index, line)
        row = list(_values(line)) if _IS_INTRICATE(line) else line.split(",")
        width = len(self.names)
        if len(row) == width + 1 and not row[-1].strip():
            row.pop()
        if len(row) > width and row[-1].strip().startswith("{"):
            raise error_at(index, None, "it has a weight in braces; make that a weight_column")
        if len(row) != width:
            problem = f"it has {count(len(row), 'value')} for {count(width, 'attribute')}"
            raise error_at(index, None, f"{problem}; pair up quotes, and write ? for a gap")
        return row

    def _sparse_row(self, index: int, line: str) -> list[str]:
        row, place = self._absent.copy(), 1
        while (pair := _SPARSE_VALUE(line, place)) and int(pair[1]) < len(row):
            row[int(pair[1])], place = _unquoted(pair[2]), pair.end()
        if not _SPARSE_END(line, place):
            problem = f"expected an attribute's place, 0 to {len(row) - 1:,}, and a value"
            raise error_at(index, None, f"{problem}, not {show(line[place:].strip())}")
        return row

    def _lines(self) -> Generator[str]:
        """Without blank lines and comments."""
        parts: list[bytes] = []
        with closing(self._text.chunks(_CHUNK_BYTES)) as chunks:
            for chunk in chain(chunks, [b"\n"]):
                whole, end, rest = chunk.replace(b"\r", b"\n").rpartition(b"\n")
                if end:
                    lines = map(str.strip, b"".join([*parts, whole]).decode().split("\n"))
                    yield from (line for line in lines if line and line[0] != "%")
                    parts = []
                parts.append(rest)


def _attribute(line: str) -> Attribute:
    if not (declared := _ATTRIBUTE(line)):
        raise InputError(f"{show(line)} is not valid ARFF; write @attribute, a name and a type")
    name, type_, rest = tidy(_unquoted(declared[1])), declared[2].lower(), declared[3]
    if type_ == "{":
        return Attribute(name, "nominal", next(_values(rest.rpartition("}")[0]), "?"))
    if type_ in ("numeric", "real", "integer"):
        return Attribute(name, "numeric", "0")
    if type_ == "string":
        return Attribute(name, type_, "?")
    if type_ == "date":
        pattern = _unquoted(rest.strip())
        layout = re.sub(r"'T'|([A-Za-z])\1*", lambda part: _DATE_PARTS.get(part[0], "?"), pattern)
        is_known = "%d" in layout and "?" not in layout and "%" not in pattern
        return Attribute(name, type_, "?", layout if is_known else None)
    problem = f"the ARFF type {show(type_)} is not a column's; use numeric, string, date or {{...}}"
    raise error_at(None, name, problem)


def _values(text: str) -> Iterator[str]:
    place = 0
    while value := _VALUE(text, place):
        yield _unquoted(value[1])
        if not (value[2] or value[3]):
            return
        place = value.end()


def _unquoted(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


def _typed(cells: pl.Series, attribute: Attribute) -> pl.Series:
    """As declared. What does not fit stays text, whose reader names the faulty cell."""
    typed = cells
    if attribute.date_format:
        typed = cells.str.to_datetime(attribute.date_format, time_unit="us", strict=False)
    elif attribute.type == "numeric":
        typed = cells.cast(pl.Int64, strict=False)
        if typed.null_count() > cells.null_count():
            typed = cells.cast(pl.Float64, strict=False)
            typed = cells if is_vast(typed) else typed
    return typed if typed.null_count() == cells.null_count() else cells
