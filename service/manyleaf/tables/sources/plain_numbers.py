"""Lets polars parse the CSV columns that hold plain numbers or booleans, for speed.

The first rows suggest which columns those are. Every block is checked, and a column goes back to
text at the first cell that a number would not hold: a word, a padded code or a very long integer.
"""

import re
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from manyleaf.tables.conventions import Conventions
from manyleaf.tables.numerals import LONG, DecimalMark
from manyleaf.tables.sources.records import count_bytes

_WHOLE = "^[+-]?(?:0|[1-9][0-9]{0,17})$"
_TWO_WAYS = "^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_BOOLEANS = {"true": True, "false": False}
_PADDED = "^0[0-9]+$"
# A float holds every whole number below this.
_LONG_WHOLE = "^[+-]?[0-9]{16,}(?:[.,]0*)?$"


def _plain(mark: str) -> str:
    return (
        f"^[+-]?(?:(?:0|[1-9][0-9]{{0,17}})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"
    )


class PlainNumbers:
    def __init__(
        self, width: int, separator: str, conventions: Conventions, *, learning: bool
    ) -> None:
        """Only `learning` looks for codes, since a model knows which columns hold them."""
        self._separator, self._conventions, self._learning = separator, conventions, learning
        self._types: list[type[pl.DataType]] = [pl.String] * width
        self._mark: DecimalMark | None = None
        # Numeric columns with no decimal mark in their first rows, which may turn out to be codes.
        self._unmarked: set[int] = set()
        # Numeric columns that reach numerals.LONG, whose text must be seen before it is cast.
        self._vast: set[int] = set()
        # polars takes one marker for each column.
        self._marker: str | None = None
        edge = re.escape(separator.encode())
        self._spaced_quote = re.compile(rb' "(?<![^%b\n ] ")' % edge).search

    def survey(self, rows: Sequence[Sequence[str]], wanted: Collection[int]) -> None:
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
        )
        gap, boolean, whole, two_ways, point, comma, marked = (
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
        if self._mark and self._conventions.for_model:
            # Against the model's habit, each cell must be looked at.
            is_usual = self._conventions.lone_decimal(self._mark) in (None, self._mark)
            self._mark = self._mark if is_usual else None
        integers = chosen & (whole | gap).all(axis=0)
        floats = plain[self._mark] & ~integers if self._mark else np.zeros(width, bool)
        if self._learning:
            unmarked = (integers | floats) & ~(marked & ~gap).any(axis=0)
            self._unmarked = set(np.flatnonzero(unmarked).tolist())
        for position in np.flatnonzero(integers | floats).tolist():
            self._types[position] = pl.Int64 if integers[position] else pl.Float64
        booleans = chosen & (boolean | gap).all(axis=0)
        for position in np.flatnonzero(booleans).tolist():
            self._types[position] = pl.Boolean
        self._note_marker(cells["cell"].filter((gap & (integers | floats | booleans)).ravel()))

    def read(self, block: bytes) -> pl.DataFrame | None:
        """The block's rows; None if it has blank or ragged lines or stray quotes."""
        width = len(self._types)
        # polars pads a short line, so a flood of them under a wide header would fill the memory.
        if count_bytes(block, "\n") * width > 2 * len(block) + (1 << 20):
            return None
        # polars does not see quotes that follow a space.
        if b'"' in block and self._spaced_quote(block):
            return None
        # polars would try to inflate a block that starts with x^.
        if block.startswith((b"x^", b"x\x01")):
            return None
        # A file that is cut off just after an opening quote makes polars panic.
        if block.endswith(b'"') and count_bytes(block, '"') % 2:
            return None
        types = [pl.String if p in self._vast else dtype for p, dtype in enumerate(self._types)]
        frame = self._parse(block, types)
        # With a decimal comma, polars would still take the point of 1.234 for a decimal mark.
        if frame is not None and self._mark == "," and _outside_text(block, frame, "."):
            frame = None
        if frame is not None and self._learning and self._may_have_lost_digits(frame, block):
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
        return frame if parsed and not self._vast else self.narrowed(frame)

    def _may_have_lost_digits(self, frame: pl.DataFrame, block: bytes) -> bool:
        if any(map(is_vast, frame.get_columns())):
            return True
        if not self._unmarked or not (padded := _count_padded(block, self._separator)):
            return False
        in_text = pl.col(pl.String).str.count_matches(r"(?:^|\s)0[0-9]+(?:\s|$)").sum()
        return padded > sum(frame.select(in_text).to_numpy().ravel())

    def narrowed(self, text: pl.DataFrame) -> pl.DataFrame:
        """Casts the columns that are still plain numbers, and expects the others as text."""
        columns = text.get_columns()
        for position, expected in enumerate(self._types):
            if expected == pl.String or columns[position].dtype != pl.String:
                continue
            cells = columns[position].str.strip_chars()
            numbers = self._cast(cells, expected)
            if numbers.null_count() > cells.null_count() and self._mark and expected == pl.Int64:
                wider = self._cast(cells, pl.Float64)
                if wider.null_count() < numbers.null_count():
                    numbers = wider
            unread = cells.filter(numbers.is_null()).drop_nulls()
            if not self._is_gap(unread).all():
                self._note_other_mark(cells, unread)
            elif not (self._learning and self._loses_digits(position, cells, numbers)):
                columns[position] = numbers
                self._note_marker(unread)
            self._types[position] = type(columns[position].dtype)
            if self._types[position] == pl.String:
                self._unmarked.discard(position)
                self._vast.discard(position)
        return pl.DataFrame(columns)

    def _is_gap(self, cells: pl.Series) -> pl.Series:
        return cells.str.to_lowercase().is_in(list(self._conventions.gaps))

    def _loses_digits(self, position: int, cells: pl.Series, numbers: pl.Series) -> bool:
        if is_vast(numbers):
            self._vast.add(position)
            if cells.str.contains(_LONG_WHOLE).any():
                return True
        return position in self._unmarked and cells.str.contains(_PADDED).any()

    def _note_other_mark(self, cells: pl.Series, unread: pl.Series) -> None:
        """Training reads the file again, and then this column settles the others' 1.234."""
        other: DecimalMark = "." if self._mark == "," else ","
        if self._learning and self._mark:
            fits = cells.str.contains(_plain(other)) | self._is_gap(cells)
            telling = unread.str.contains(other, literal=True) & ~unread.str.contains(_TWO_WAYS)
            if fits.all() and (telling & ~self._is_gap(unread)).any():
                self._conventions.decimal.shown.add(other)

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


def is_vast(column: pl.Series) -> bool:
    """Whether it has numbers so large that floats would merge the whole ones."""
    if not column.dtype.is_numeric():
        return False
    ends: tuple[Any, Any] = column.min(), column.max()
    return any(end is not None and abs(end) >= LONG for end in ends)


def _count_padded(block: bytes, separator: str) -> int:
    """How many runs of digits start with a needless zero, between separators, spaces or quotes."""

    def is_edge(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
        return np.asarray((codes <= ord('"')) | (codes == ord(separator)))

    def is_digit(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
        return codes - np.uint8(ord("0")) < 10

    codes, step = np.frombuffer(block, np.uint8), 1 << 17
    # Each is the place of a run's second digit. Short parts stay in the cache.
    places = [np.flatnonzero([block[:1] == b"0" and block[1:2].isdigit()]) + 1]
    for start in range(0, len(codes), step):
        part = codes[start : start + step + 2]
        padded = is_edge(part[:-2])
        padded &= part[1:-1] == ord("0")
        padded &= is_digit(part[2:])
        if padded.any():
            places.append(np.flatnonzero(padded) + start + 2)
    running, total = np.concatenate(places), 0
    # Dates, times and fractions stop at another character. A longer run counts, to be safe.
    for _ in range(20):
        running = running + 1
        following = np.where(running < len(codes), codes.take(running, mode="clip"), 0)
        total += int(np.count_nonzero(is_edge(following)))
        if not len(running := running[is_digit(following)]):
            break
    return total + len(running)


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
