"""Parquet and Arrow. pyarrow reads them, since it can check a file and take it batch by batch."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from manyleaf.tables import spill
from manyleaf.tables.frames import arrow_series, is_arrow_category
from manyleaf.tables.names import unless_placeholder
from manyleaf.tables.sources.arrow_sizes import file_batch_sizes, stream_batch_sizes
from manyleaf.tables.sources.source import BATCH_CELLS, Request, Source, reading
from manyleaf.tables.sources.streams import Stream
from manyleaf.tables.table import Cells, LargeTable, Table


class _Columnar(Source):
    origin = "typed"

    def __init__(self, stream: Stream, request: Request) -> None:
        super().__init__(stream, request)
        self._file = stream.seekable()
        with self._reading():
            self._schema = self._inspect()
            self.names = list(map(unless_placeholder, self._schema.names))
        types = enumerate(self._schema.types)
        self.categorical = {position for position, type_ in types if is_arrow_category(type_)}

    @abstractmethod
    def _inspect(self) -> Any:
        """The Arrow schema, once the sizes that the file states are found within the limits."""

    @abstractmethod
    def _pieces(self, positions: Sequence[int], rows: int) -> Iterator[Any]:
        """Record batches of these columns, of any length."""

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        step = max(1, BATCH_CELLS // max(1, len(positions)))
        waiting: list[Any] = []
        rows = done = size = 0
        with self._reading():
            for piece in self._pieces(positions, step):
                piece.validate(full=True)
                self.request.limits.check_shape(rows + piece.num_rows, len(self.names))
                size += sum(c.nbytes for c in piece.columns if not pa.types.is_dictionary(c.type))
                self.request.limits.check("max_bytes", size, "the decompressed file has")
                for start in range(0, piece.num_rows, step):
                    waiting.append(piece.slice(start, step))
                    rows += waiting[-1].num_rows
                    if rows - done >= step:
                        yield self._table(pa.Table.from_batches(waiting), positions)
                        waiting, done = [], rows
            if waiting:
                yield self._table(pa.Table.from_batches(waiting), positions)
            elif not rows:
                yield self._table(self._schema.empty_table().select(positions), positions)

    def _table(self, batch: Any, positions: Sequence[int]) -> Table:
        columns = dict(zip(positions, map(arrow_series, batch.columns), strict=True))
        return Table(self.names, batch.num_rows, columns.__getitem__, True, self.categorical)

    def _open(self) -> Any:
        file = self._file
        return pa.BufferReader(file) if isinstance(file, bytes) else pa.OSFile(str(file))

    def _reading(self) -> AbstractContextManager[None]:
        # Once imported, pandas rebuilds its own types, and raises TypeError if it cannot.
        failures = pa.ArrowException, OSError, TypeError, ValueError, pl.exceptions.PolarsError
        return reading(self.format.capitalize(), *failures, pl.exceptions.PanicException)


class Parquet(_Columnar):
    format = "parquet"

    def _inspect(self) -> Any:
        import pyarrow.parquet

        self._reader = partial(pyarrow.parquet.ParquetFile, pre_buffer=False, buffer_size=1 << 20)
        with self._open() as stream:
            file = self._reader(stream)
            metadata, schema = file.metadata, file.schema_arrow
        limits, self.rows = self.request.limits, metadata.num_rows
        limits.check_shape(metadata.num_rows, metadata.num_columns)
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        limits.check(
            "max_bytes", sum(g.total_byte_size for g in groups), "the decompressed file has"
        )
        if any(map(pa.types.is_nested, schema.types)):
            chunks = (group.column(i) for group in groups for i in range(metadata.num_columns))
            limits.check("max_cells", sum(chunk.num_values for chunk in chunks))
        return schema

    def whole(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int] = ()
    ) -> Table:
        def read(position: int) -> Cells:
            return super(Parquet, self).whole([position], as_text).read(position)

        if not (self.rows and spill.is_large((self.rows, len(features)), np.float32)):
            return super().whole(positions, as_text, features)
        empty = self._table(self._schema.empty_table().select(positions), positions)
        return LargeTable(
            self.names, self.rows, read, categorical=self.categorical, read_empty=empty.read
        )

    def release(self) -> None:
        # The pool would keep the memory of the targets' columns all through training.
        pa.default_memory_pool().release_unused()

    def _pieces(self, positions: Sequence[int], rows: int) -> Iterator[Any]:
        fields = [self._schema.field(position) for position in positions]
        names = [field.name for field in fields]
        # One long string, repeated, is small in the file and must stay small in memory.
        strings = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()
        shared = [field.name for field in fields if field.type in strings]
        with self._open() as stream:
            file = self._reader(stream, read_dictionary=shared)
            for batch in file.iter_batches(rows, columns=names):
                yield batch.select(names)


class Arrow(_Columnar):
    format = "arrow"

    def _inspect(self) -> Any:
        with self._open() as stream:
            self._is_file = stream.read(6) == b"ARROW1"
            stream.seek(0)
            sizes = (file_batch_sizes if self._is_file else stream_batch_sizes)(stream)
            self.rows = size = 0
            for rows, inflated in sizes:
                self.rows, size = self.rows + rows, size + inflated
                self.request.limits.check("max_bytes", size, "the decompressed file has")
            stream.seek(0)
            return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(stream).schema

    def _pieces(self, positions: Sequence[int], rows: int) -> Iterator[Any]:
        with self._open() as stream:
            if self._is_file:
                reader = pa.ipc.open_file(stream)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pa.ipc.open_stream(stream)
            for batch in batches:
                yield batch.select(positions)
