"""Lets polars parse the CSV columns that hold plain numbers or booleans, for speed.

The first rows suggest which columns those are. A block that proves one wrong is read as text.
"""

import re
from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
import polars as pl

from manyleaf.tables.conventions import Conventions
from manyleaf.tables.numerals import DecimalMark
from manyleaf.tables.sources.records import count_bytes

_WHOLE = "^[+-]?(?:0|[1-9][0-9]{0,17})$"
_TWO_WAYS = "^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_BOOLEANS = {"true": True, "false": False}
_SMALL_FILE = 1 << 20


def _plain(mark: str) -> str:
    return (
        f"^[+-]?(?:(?:0|[1-9][0-9]{{0,17}})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"
    )


class PlainNumbers:
    def __init__(self, width: int, separator: str, conventions: Conventions) -> None:
        self._separator, self._conventions = separator, conventions
        self._types: list[type[pl.DataType]] = [pl.String] * width
        self._mark: DecimalMark | None = None
        # For whole numbers of one length so far, which may be codes: the least of that length.
        self._least: dict[int, int] = {}
        # polars takes one marker for each column.
        self._marker: str | None = None

    def survey(
        self,
        rows: Sequence[Sequence[str]],
        wanted: Collection[int],
        block: bytes,
        *,
        learning: bool,
    ) -> None:
        """Chooses the types of the wanted columns, and notes the decimal mark that they show."""
        width = len(self._types)
        rows = [row[:width] for row in rows if len(row) >= width]
        if not rows or not wanted:
            return
        cell = pl.col("cell")
        cells = pl.DataFrame({"cell": list(chain.from_iterable(rows))}).select(
            cell.str.strip_chars()
        )
        tests = cells.select(
            gap=cell.str.to_lowercase().is_in(list(self._conventions.gaps)),
            boolean=cell.str.to_lowercase().is_in(list(_BOOLEANS)),
            whole=cell.str.contains(_WHOLE),
            two_ways=cell.str.contains(_TWO_WAYS),
            point=cell.str.contains(_plain(".")),
            comma=cell.str.contains(_plain(",")),
            marked=cell.str.contains("[.,]"),
            length=cell.str.len_bytes(),
        )
        gap, boolean, whole, two_ways, point, comma, marked, length = (
            test.to_numpy().reshape(len(rows), width) for test in tests
        )
        chosen = np.isin(np.arange(width), list(wanted)) & ~gap.all(axis=0)
        plain: dict[DecimalMark, np.ndarray] = {".": point, ",": comma}
        plain = {mark: chosen & (fits | gap).all(axis=0) for mark, fits in plain.items()}
        telling = (marked & ~two_ways & ~gap).any(axis=0)
        decimal = self._conventions.decimal
        decimal.shown.update(mark for mark, columns in plain.items() if (columns & telling).any())
        # Only what this file shows will do: the training file's mark must not hide other evidence.
        if decimal.option or len(decimal.shown) == 1:
            self._mark = decimal.usual()
        elif self._separator == "," and not decimal.shown and not (marked & ~point).any():
            # After a training file with decimal commas, 1.234 may still be a whole number.
            self._mark = "." if self._conventions.likely_decimal(".", plain=True) == "." else None
        integers = chosen & (whole | gap).all(axis=0)
        floats = plain[self._mark] & ~integers if self._mark else np.zeros(width, bool)
        if learning and len(block) <= _SMALL_FILE and self._has_padding(block):
            integers[:] = False
        elif learning:
            digits = np.where(gap, 0, length).max(axis=0)
            even = integers & ((length == digits) | gap).all(axis=0) & (digits > 1)
            self._least = {p: 10 ** int(digits[p] - 1) for p in np.flatnonzero(even).tolist()}
        for position in np.flatnonzero(integers | floats).tolist():
            self._types[position] = pl.Int64 if integers[position] else pl.Float64
        booleans = chosen & (boolean | gap).all(axis=0)
        for position in np.flatnonzero(booleans).tolist():
            self._types[position] = pl.Boolean
        self._note_marker(cells["cell"].filter((gap & (integers | floats | booleans)).ravel()))

    def _has_padding(self, block: bytes) -> bool:
        """Whether some whole number has a leading zero, which makes its column a category."""
        edge = rb'[%b"\s]' % re.escape(self._separator.encode())
        return re.search(rb"0(?<=%b0)[0-9]+%b" % (edge, edge), b"\n%b\n" % block) is not None

    def _may_hold_codes(self, frame: pl.DataFrame, block: bytes) -> bool:
        shorter = [p for p, least in self._least.items() if (frame.to_series(p) < least).any()]
        if shorter and self._has_padding(block):
            return True
        for position in shorter:
            del self._least[position]
        return False

    def read(self, block: bytes) -> pl.DataFrame | None:
        """The block's rows; None if it has blank or ragged lines or stray quotes."""
        width = len(self._types)
        # polars pads a short line, so a flood of them under a wide header would fill the memory.
        if count_bytes(block, "\n") * width > 2 * len(block) + (1 << 20):
            return None
        # polars would try to inflate a block that starts with x^.
        if block.startswith((b"x^", b"x\x01")):
            return None
        # A file that is cut off just after an opening quote makes polars panic.
        if block.endswith(b'"') and count_bytes(block, '"') % 2:
            return None
        frame = self._parse(block, self._types)
        # With a decimal comma, polars would still take the point of 1.234 for a decimal mark.
        if frame is not None and self._mark == "," and _outside_text(block, frame, "."):
            frame = None
        if frame is not None and self._may_hold_codes(frame, block):
            frame = None
        parsed = frame is not None
        if frame is None and (frame := self._parse(block, [pl.String] * width)) is None:
            return None
        if width > 1 and frame[:, -1].has_nulls():
            separators = _outside_text(block, frame, self._separator)
            if separators != frame.height * (width - 1) or _has_empty_row(frame):
                return None
        elif width > 1 and not parsed and _has_empty_row(frame):
            return None
        return frame if parsed else self.narrowed(frame)

    def narrowed(self, text: pl.DataFrame) -> pl.DataFrame:
        """Casts the columns that are still plain numbers, and expects the others as text."""
        columns = text.get_columns()
        for position, expected in enumerate(self._types):
            if expected == pl.String:
                continue
            cells = columns[position].str.strip_chars()
            numbers = self._cast(cells, expected)
            if position in self._least and (numbers < self._least[position]).any():
                del self._least[position]
                if cells.str.contains("^0[0-9]+$").any():
                    self._types[position] = pl.String
                    continue
            if numbers.null_count() > cells.null_count() and self._mark and expected == pl.Int64:
                wider = self._cast(cells, pl.Float64)
                if wider.null_count() < numbers.null_count() and not (wider.abs() > 2**53).any():
                    numbers = wider
            unread = cells.filter(numbers.is_null()).drop_nulls()
            if unread.str.to_lowercase().is_in(list(self._conventions.gaps)).all():
                columns[position] = numbers
                self._note_marker(unread)
            else:
                self._least.pop(position, None)
            self._types[position] = type(columns[position].dtype)
        return pl.DataFrame(columns)

    def _cast(self, cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
        if dtype == pl.Boolean:
            return cells.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
        if self._mark == "," and dtype == pl.Float64:
            cells = cells.str.replace_many({".": "!", ",": "."})
        return cells.cast(dtype, strict=False)

    def _note_marker(self, gaps: pl.Series) -> None:
        if self._marker is None:
            self._marker = next(iter(gaps.filter(gaps != "").head(1)), None)

    def _parse(self, data: bytes, types: Sequence[type[pl.DataType]]) -> pl.DataFrame | None:
        schema = {str(position): dtype for position, dtype in enumerate(types)}
        numeric = [name for name, dtype in schema.items() if dtype != pl.String]
        try:
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                schema=schema,
                null_values=dict.fromkeys(numeric, self._marker) if self._marker else None,
                decimal_comma=self._mark == ",",
                raise_if_empty=False,
            )
        except pl.exceptions.PolarsError, pl.exceptions.PanicException:
            return None


def _outside_text(block: bytes, frame: pl.DataFrame, character: str) -> int:
    """How often a character occurs in a block, other than in the cells that were read as text."""
    if character.encode() not in block:
        return 0
    inside = frame.select(pl.col(pl.String).str.count_matches(character, literal=True).sum())
    return count_bytes(block, character) - (sum(inside.row(0)) if inside.width else 0)


def _has_empty_row(frame: pl.DataFrame) -> bool:
    def is_empty(column: pl.Series) -> pl.Series:
        return (
            column.str.strip_chars().fill_null("") == ""
            if column.dtype == pl.String
            else column.is_null()
        )

    for position in range(frame.width):
        frame = frame.filter(is_empty(frame.to_series(position)))
        if frame.is_empty():
            return False
    return True
