"""How a table is read and its columns are used. HTTP, the command line and Python share these."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from manyleaf.tables.numerals import DecimalMark
from manyleaf.tables.schema import Encoding, Task
from manyleaf.tables.time_zones import AS_WRITTEN, checked_zone

KindOption = Literal["number", "boolean", "category", "date", "datetime", "time"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise ValueError('give one ASCII character, such as ";", or the word tab')
    return separator


def _clock(given: str) -> str:
    return given if given == AS_WRITTEN else checked_zone(given)


class ReadOptions(BaseModel):
    """What settles the reading of one file, for training or for prediction."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    header: bool | None = Field(
        default=None,
        description="Whether a row names the columns. Without one they are column_1 onward. "
        "By default, training expects one and prediction follows the training file.",
    )
    sheet: str | None = Field(
        default=None,
        description="The workbook's sheet. By default, the only one that has the columns.",
    )
    skip_rows: int | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="The rows above the header, such as a title. By default they are detected.",
    )
    empty_rows: Literal["skip", "keep"] | None = Field(
        default=None,
        description="Whether a row of empty cells is a gap in the layout, or a row of missing "
        "values. By default training skips it, and prediction answers it unless it is one of "
        "several that end the file.",
    )
    separator: Annotated[str, AfterValidator(_separator)] | None = Field(
        default=None,
        description="The character between cells, tab, or space for any run of spaces and tabs. "
        "By default it is detected.",
    )
    decimal: DecimalMark | None = Field(
        default=None, description="The decimal mark. By default it is detected."
    )
    day_first: bool | None = Field(
        default=None, description="Whether 01/02/2024 is in February. By default it is detected."
    )
    time_zone: Annotated[str, AfterValidator(_clock)] | None = Field(
        default=None,
        description="The clock that dates follow, such as Europe/Berlin, or local for each cell's "
        "clock as it is written. By default, each column's own. A model keeps the one it knows.",
    )
    encoding: Encoding | None = Field(
        default=None,
        description="The text encoding, such as cp1251. By default it is detected.",
    )
    missing: list[str] = Field(
        default=[], max_length=100, description="More values that mean missing, such as -200."
    )


class DataOptions(ReadOptions):
    """How a training table's columns are used."""

    task: Task | None = Field(
        default=None,
        description="What to learn. By default, text or two-valued targets are classified "
        "and other numbers are regressed.",
    )
    features: list[str] | None = Field(
        default=None, description="The input columns. By default, every column with no other use."
    )
    ignore: list[str] = Field(default=[], description="Columns to leave out.")
    kinds: dict[str, KindOption] = Field(
        default={}, description="Kinds by column name, in place of the inferred ones."
    )
    default_missing: bool = Field(
        default=True, description="Whether NA, N/A, ?, null and their like mean missing."
    )
    time_column: str | None = Field(
        default=None,
        description="The column whose latest rows are held out for validation. By default, a sole "
        "date column by which the rows are sorted; an empty name turns that off.",
    )
    group_column: str | None = Field(
        default=None, description="The column whose groups of rows are held out whole."
    )
    weight_column: str | None = Field(
        default=None, description="The column that holds each row's weight."
    )
    cell_weight_columns: dict[str, str] = Field(
        default={}, description="By target, the column that weighs its cells. Others weigh 1."
    )
