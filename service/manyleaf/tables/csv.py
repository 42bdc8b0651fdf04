"""Comma-separated UTF-8 files with a header."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column, column_from_array, column_from_cells
from manyleaf.tables.examples import DataOptions, Examples
from manyleaf.tables.features import Matrix, feature_positions, matrix_from_table
from manyleaf.tables.limits import MAX_CLASSES
from manyleaf.tables.messages import count, error_at, show, show_some
from manyleaf.tables.roles import assign_roles, examples_from_table
from manyleaf.tables.schema import Schema
from manyleaf.tables.table import Table, check_names

Source = str | PathLike[str] | bytes

MAX_BLANK_CELLS = 50_000_000
_BOOLEANS = {"true": True, "false": False}
_OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars"}
_REMEDY = "save it as comma-separated UTF-8 text"
_IRREGULAR = "the file is not valid CSV; pair up its quotes, and end its lines with LF or CRLF"
# polars would try to inflate a file whose first column is x^2, unless a blank line comes first.
_LIKE_ZLIB = (b"x^", b"x\x01", b"x\xda")

# polars reads a cell of any length, so the reader that checks its rows must too.
csv.field_size_limit(2**31 - 1)


def examples_from_csv(
    path: Source, targets: Sequence[str], options: DataOptions
) -> tuple[Schema, Examples]:
    source = _rereadable(path)
    names = _header(source)
    with _explaining_header(names):
        roles = assign_roles(names, targets, options)
    return examples_from_table(_table(source, names, roles.features), roles, options)


def matrix_from_csv(path_or_bytes: Source, schema: Schema) -> Matrix:
    source = _rereadable(path_or_bytes)
    names = _header(source)
    with _explaining_header(names):
        positions = feature_positions(names, schema)
        # Matched by position, a first row of data would pass for the header and be lost.
        if _is_data(names) and not set(schema.feature_names) <= set(names):
            raise InputError("the header is missing")
    return matrix_from_table(_table(source, names, positions), schema)


def _rereadable(source: Source) -> Path | bytes:
    """The source in a form that both parsers can read from its start, more than once."""
    if isinstance(source, bytes):
        return b"\n" + source if source.startswith(_LIKE_ZLIB) else source
    # polars cannot take an absolute path for a URL.
    path = Path(source).absolute()
    try:
        with path.open("rb") as stream:
            if path.is_file() and not stream.peek().startswith(_LIKE_ZLIB):
                return path
            return _rereadable(stream.read())
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None


def _open(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


@contextmanager
def _records(source: Path | bytes) -> Iterator[Iterator[list[str]]]:
    """The file's records through the standard reader, which is slow but keeps their lengths."""
    try:
        with io.TextIOWrapper(_open(source), encoding="utf-8-sig", newline="") as text:
            reader = csv.reader(text)
            yield reader
    except UnicodeDecodeError:
        raise InputError(f"the file is not UTF-8 text; {_REMEDY}") from None
    except csv.Error as error:
        problem = f"line {reader.line_num} is not valid CSV ({error}); check its quotes"
        raise InputError(problem) from None


def _header(source: Path | bytes) -> list[str]:
    with _records(source) as records:
        names = [name.strip() for name in next(filter(None, records), [])]
    if not names:
        raise InputError("the file is empty; give a header line of column names, then the rows")
    with _explaining_header(names):
        check_names(names)
    return names


@contextmanager
def _explaining_header(names: Sequence[str]) -> Iterator[None]:
    """Replaces an error about names with its cause, when the line was not a header at all."""
    try:
        yield
    except InputError as error:
        line = ",".join(names)
        for separator, plural in _OTHER_SEPARATORS.items():
            if line.count(separator) >= len(names):
                problem = f"the header {show(line)} is separated by {plural}; {_REMEDY}"
                raise InputError(problem) from None
        if _is_data(names):
            problem = f"the first line holds values ({show_some(names)}), not column names"
            raise InputError(f"{problem}; add a header line") from None
        if sum(map(bool, names)) == 1:
            raise InputError(
                f"{error}. If that is a title, remove the lines above the header"
            ) from None
        raise


def _is_data(names: Sequence[str]) -> bool:
    cells = [name for name in names if name.lower() not in ("", *_BOOLEANS)]
    return _parsed(pl.Series(cells, dtype=pl.String), pl.Float64) is not None


def _table(source: Path | bytes, names: Sequence[str], numeric: Collection[int]) -> Table:
    _check_padding(source, names)
    try:
        frame = _read(source, len(names), set(numeric))
    except pl.exceptions.PolarsError:
        # Some cell is not a plain number. Read as text, it can be typed or named.
        try:
            frame = _read(source, len(names), set())
        except pl.exceptions.PolarsError:
            _check_lengths(source, names)
            raise InputError(_IRREGULAR) from None
    # polars pads short rows and blank lines with nulls, so only the last column can betray them.
    # A stray quote in the header can make it take some rows for a part of the header.
    suspect = frame.is_empty() or frame[:, -1].has_nulls() or '"' in "".join(names)
    if suspect and len(names) > 1:
        filled = _check_lengths(source, names)
        if len(filled) != frame.height:
            raise InputError(_IRREGULAR)
        frame = frame.filter(filled)
    return Table(names, frame.height, lambda i: _column(names[i], frame.to_series(i)))


def _check_padding(source: Path | bytes, names: Sequence[str]) -> None:
    """Refuses short or blank lines under a wide header before padding them fills the memory."""
    lines = 0
    with _open(source) as stream:
        while chunk := stream.read(1 << 18):
            lines += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        # A real cell takes at least a byte.
        unwritten = lines * len(names) - stream.tell()
    if unwritten > MAX_BLANK_CELLS:
        blank = np.count_nonzero(~_check_lengths(source, names))
        if blank * len(names) > MAX_BLANK_CELLS:
            raise InputError(f"the file has {blank:,} blank lines; remove them")


def _read(source: Path | bytes, width: int, numeric: Collection[int]) -> pl.DataFrame:
    schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(width)}
    return pl.read_csv(
        source,
        new_columns=list(schema),
        schema_overrides=list(schema.values()),
        infer_schema=False,
        glob=False,
    )


def _check_lengths(source: Path | bytes, names: Sequence[str]) -> NDArray[np.bool_]:
    """Refuses a ragged row. Returns which records below the header are not blank lines."""
    with _records(source) as records:
        next(filter(None, records))
        lengths = np.fromiter(map(len, records), np.int32)
    filled: NDArray[np.bool_] = lengths > 0
    rows = lengths[filled]
    if (ragged := rows != len(names)).any():
        index = int(ragged.argmax())
        found = f"it has {count(rows[index], 'cell')} for {count(len(names), 'column')}"
        if rows[index] < len(names):
            problem = f"the row ends early: {found}; keep the commas of empty cells"
            raise error_at(index, names[rows[index]], problem)
        raise error_at(index, None, f"{found}; quote any cell that holds a comma")
    return filled


def _column(name: str, series: pl.Series) -> Column:
    if series.dtype != pl.String:
        return column_from_array(name, series.to_numpy())
    text = series.str.strip_chars().replace("", None)
    if (numbers := _parsed(text, pl.Int64)) is not None:
        # As a class, 007 is not 7.
        padded = text.str.contains(r"^0\d").any()
        return Column(name, "number", numbers.to_numpy(), text.to_numpy() if padded else None)
    if (numbers := _parsed(text, pl.Float64)) is not None:
        merges = _merges_classes(text, numbers)
        return Column(name, "number", numbers.to_numpy(), text.to_numpy() if merges else None)
    numbers = text.cast(pl.Float64, strict=False)
    booleans = text.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
    if booleans.null_count() == text.null_count():
        return column_from_array(name, booleans.to_numpy())
    cells = text.to_numpy()
    if numbers.null_count() == len(text):
        return Column(name, "text", cells)
    mixed = np.where(numbers.is_null().to_numpy(), cells, numbers.to_numpy())
    column = column_from_cells(name, mixed.tolist())
    return Column(name, column.kind, column.values, spelling=cells)


def _merges_classes(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether floats lose a difference: of 20-digit codes, or 1.10 from 1.1. But 1.0 is 1."""
    if numbers.n_unique() > MAX_CLASSES:
        return False
    if text.str.contains(r"^[+-]?\d+$").all():
        return True
    fractional = numbers % 1 != 0
    return text.filter(fractional).n_unique() > numbers.filter(fractional).n_unique()


def _parsed(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The cells in a numeric type, if every one of them reads as that."""
    numbers = text.cast(dtype, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None
