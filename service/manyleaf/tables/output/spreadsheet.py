"""CSV and TSV that are safe to open in a spreadsheet."""

from typing import BinaryIO

import polars as pl

# A spreadsheet runs a cell that starts with one of these, even a quoted cell.
_FORMULA = r"^\s*[=+\-@]"
# Ids are carried through as text, and a spreadsheet only reads these as the numbers they are.
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def write_header(names: list[str], stream: BinaryIO, separator: str) -> None:
    cells = _as_text(pl.Series(names, dtype=pl.String))
    cells.to_frame().transpose().write_csv(stream, include_header=False, separator=separator)


def write_rows(frame: pl.DataFrame, stream: BinaryIO, separator: str) -> None:
    """Numbers take the shortest form that reads back exactly."""
    columns = [_as_text(c) if c.dtype in _TEXT_TYPES else c for c in frame.get_columns()]
    pl.DataFrame(columns).write_csv(stream, include_header=False, separator=separator)


def _as_text(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    runs = cells.str.contains(_FORMULA)
    if not runs.any():
        return cells
    runs &= ~cells.str.contains(_NEGATIVE_NUMBER)
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)
