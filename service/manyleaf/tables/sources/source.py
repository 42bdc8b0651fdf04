"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from manyleaf.errors import InputError
from manyleaf.tables.conventions import Conventions, Origin
from manyleaf.tables.description import Dialect, Format
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import show_some
from manyleaf.tables.numerals import NEUTRAL, without_neutral
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.schema import Schema
from manyleaf.tables.sources.layout import Grid, Layout, holds_values
from manyleaf.tables.sources.streams import Stream
from manyleaf.tables.sources.units import rows_of_units
from manyleaf.tables.table import Cells, Table

# A batch of a typed file has about this many cells.
BATCH_CELLS = 1 << 22
# A file may leave cells unstated, but each takes memory in a table that is held whole.
_FREE_CELLS = 5_000_000
_CELLS_PER_STATED = 200


@dataclass(frozen=True)
class Request:
    options: ReadOptions
    limits: Limits
    conventions: Conventions
    # Names that the caller will look for. They tell the header from a title.
    wanted: Sequence[str] = ()
    # The model that the rows are for; None when they are to make one.
    schema: Schema | None = None
    # Whether each row is to get an answer.
    predicting: bool = False


class Source(ABC):
    """An open file. `positions` are the columns to read; `as_text` are left as written."""

    format: Format
    origin: ClassVar[Origin]
    names: Sequence[str]
    named = True
    # Known before reading in some formats.
    rows: int | None = None
    categorical: Collection[int] = ()

    def __init__(self, stream: Stream, request: Request) -> None:
        self.request = request
        self.dialect = Dialect(compression=stream.compression)
        self.findings: list[str] = []
        request.conventions.origin = self.origin

    @abstractmethod
    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        """At least one."""

    def whole(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int] = ()
    ) -> Table:
        """All the rows. A reader may make the Table's matrix, for the columns in `features`."""
        tables = list(self.batches(positions, as_text))
        return tables[0] if len(tables) == 1 else self.joined(tables)

    def release(self) -> None:  # noqa: B027
        """Gives back the memory that reading took, once the Tables have been used."""

    def joined(self, tables: Sequence[Table]) -> Table:
        def read(position: int) -> Cells:
            parts = [pl.Series(table.read(position)) for table in tables]
            if len({part.dtype for part in parts}) > 1:
                # Batches of an ordered column may each declare other levels.
                is_text = any(part.dtype == pl.Enum for part in parts)
                parts = [part.cast(pl.String if is_text else pl.Float64) for part in parts]
            return pl.concat(parts, rechunk=False)

        rows = sum(table.rows for table in tables)
        return Table(self.names, rows, read, self.named, self.categorical)

    def as_written(self, cells: Cells) -> pl.Series:
        """A column to carry through to the answer. Its type is the same in every batch."""
        series = pl.Series(cells, nan_to_null=True) if isinstance(cells, np.ndarray) else cells
        if series.dtype == pl.String and (mixed := series.str.contains(NEUTRAL)).any():
            return series.replace({cell: without_neutral(cell) for cell in series.filter(mixed)})
        return series

    @property
    def keeps_empty_rows(self) -> bool:
        choice = self.request.options.empty_rows
        return self.request.predicting if choice is None else choice == "keep"

    def keeps_last_rows(self, empty: int) -> bool:
        """Whether the empty rows that end a table count. One may be data, but a run is padding."""
        if self.keeps_empty_rows and self.request.options.empty_rows is None and empty > 1:
            self.report([f"{empty:,} empty rows at the end left out; set empty_rows to keep them"])
            return False
        return self.keeps_empty_rows

    def first_data_row(self, top: Grid, found: Layout) -> int:
        """Where the rows start, under the header and any units."""
        first, request = found.first_row, self.request
        below = top[first:] if found.header else ()
        units = dict(rows_of_units(found.names, below, request.conventions.gaps, request.schema))
        self.report(units.values())
        return first + max(units, default=-1) + 1

    def report(self, findings: Iterable[str]) -> None:
        """Adds each once, though a file may be read twice."""
        self.findings += [finding for finding in findings if finding not in self.findings]

    def check_header(self) -> None:
        if self.dialect.header and self.request.options.header is None and holds_values(self.names):
            raise InputError(
                f"the first row holds values ({show_some(self.names)}), not column names; "
                "set header to false, and call the columns column_1 onward"
            )

    @contextmanager
    def explaining_names(self) -> Iterator[None]:
        """Replaces an error about names with its cause, when the row was not a header at all."""
        try:
            yield
        except InputError as error:
            if self.format == "csv" and self.names[0].startswith(("{", "[{", "[[")):
                raise InputError(
                    "the file looks like JSON under other lines; remove them"
                ) from None
            self.check_header()
            numbered = any(name.startswith("column_") for name in self.request.wanted)
            if self.dialect.header and numbered and self.request.schema is None:
                raise InputError(
                    f"{error}. If no row names the columns, set header to false"
                ) from None
            if self.format == "csv" and len(self.names) == 1:
                raise InputError(f"{error}. If that is several columns, set separator") from None
            raise


def is_nearly_empty(rows: int, columns: int, stated: int) -> bool:
    return rows * columns > _FREE_CELLS + _CELLS_PER_STATED * stated


def check_filled(rows: int, columns: int, stated: int) -> None:
    if is_nearly_empty(rows, columns, stated):
        raise InputError(
            f"the file has {columns:,} different columns, but only {stated:,} values in "
            f"{rows:,} rows; leave out the columns that few rows have"
        )


@contextmanager
def reading(what: str, *failures: type[BaseException]) -> Iterator[None]:
    """Words a library's failure on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except failures as error:
        reason = show_some([str(error).strip().partition("\n")[0]])
        raise InputError(f"the file is not valid {what} ({reason}); export it again") from None
