"""What a preview says of a file."""

from typing import Literal

from pydantic import BaseModel, Field

from manyleaf.tables.numerals import DecimalMark
from manyleaf.tables.schema import FeatureKind

Format = Literal[
    "csv", "arff", "xlsx", "xls", "xlsb", "ods", "parquet", "arrow", "json", "jsonl", "npy"
]


class Dialect(BaseModel):
    """How the file was read. What does not apply, or what the file does not show, is null."""

    compression: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None


class ColumnPreview(BaseModel):
    name: str
    kind: FeatureKind | None = Field(description="null if it is left out or cannot be read.")
    missing: int | None = Field(description="Missing cells among the rows read.")
    values: list[str] = Field(description="The first few different values.")
    left_out: str | None = Field(default=None, description="Why it would not be a feature.")
    problem: str | None = Field(default=None, description="Why training would refuse it.")


class Preview(BaseModel):
    format: Format
    dialect: Dialect
    rows: int | None = Field(description="All the rows; null if only reading them all would tell.")
    rows_read: int = Field(description="The first rows, by which the columns were judged.")
    columns: list[ColumnPreview]
    findings: list[str]
