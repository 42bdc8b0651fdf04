"""CSV and TSV that are safe to open in a spreadsheet."""

import io

import polars as pl

# A spreadsheet runs a cell that starts with one of these, even a quoted cell.
_FORMULA = r"^\s*[=+\-@]"
# Ids are carried through as text, and a spreadsheet only reads these as the numbers they are.
_SIGNED_NUMBER = r"^ *[+-][.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?%? *$"
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def header_line(names: list[str], separator: str) -> memoryview:
    return _written(_as_text(pl.Series(names, dtype=pl.String)).to_frame().transpose(), separator)


def lines(frame: pl.DataFrame, separator: str) -> memoryview:
    """Numbers take the shortest form that reads back exactly."""
    columns = [_as_text(c) if c.dtype in _TEXT_TYPES else c for c in frame.get_columns()]
    return _written(pl.DataFrame(columns), separator)


def _written(frame: pl.DataFrame, separator: str) -> memoryview:
    buffer = io.BytesIO()
    frame.write_csv(buffer, include_header=False, separator=separator)
    return buffer.getbuffer()


def _as_text(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    runs = cells.str.contains(_FORMULA)
    if not runs.any():
        return cells
    runs &= ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)
