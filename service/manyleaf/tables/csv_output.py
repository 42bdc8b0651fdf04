"""Predictions as CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Sequence
from typing import Any

import polars as pl
from numpy.typing import NDArray

from manyleaf.tables.schema import Label, Schema, label_text

# A spreadsheet runs a cell that starts with one of these, even a quoted cell.
_FORMULA_STARTS = ("=", "+", "-", "@")


def header_line(schema: Schema) -> bytes:
    names = list(schema.outputs)
    if schema.task != "regression":
        names += [f"{name}_label" for name in schema.target_names]
    return _lines([pl.Series([_cell(name)]) for name in names])


def prediction_lines(schema: Schema, predictions: NDArray[Any]) -> bytes:
    """A line per row: every output in the shortest form that reads back exactly, then labels."""
    columns = [pl.Series(output) for output in predictions.T]
    if schema.task != "regression":
        for target, chosen in zip(
            schema.targets, schema.class_positions(predictions).T, strict=True
        ):
            columns.append(pl.Series(list(map(_cell, target.classes))).gather(chosen))
    return _lines(columns)


def _cell(value: Label) -> str:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return label_text(value)


def _lines(columns: Sequence[pl.Series]) -> bytes:
    buffer = io.BytesIO()
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    frame.write_csv(buffer, include_header=False)
    return buffer.getvalue()
