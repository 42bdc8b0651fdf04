"""Tables to files: a whole one at once, or batch by batch in bounded memory."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from manyleaf.tables.output import spreadsheet
from manyleaf.tables.output.formats import Format

# Older Arrow readers know no string views.
_OLDEST = pl.CompatLevel.oldest()


def table_bytes(frame: pl.DataFrame, format_: Format) -> bytes:
    stream = io.BytesIO()
    if format_ == "arrow-stream":
        frame.write_ipc_stream(stream, compat_level=_OLDEST)
    else:
        write_table(iter([frame]), format_, stream)
    return stream.getvalue()


def table_from_stream(content: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(content)


def columns_json(frame: pl.DataFrame) -> str:
    """An object with an array for each column."""
    return frame.select(pl.all().implode()).write_json()[1:-1]


def write_table(frames: Iterator[pl.DataFrame], format_: Format, stream: BinaryIO) -> None:
    """There must be at least one frame. Nothing is written before the first has come."""
    first = next(frames)
    frames = chain([first], frames)
    # Text is not left to polars to write, since its errors would not say that a pipe has closed.
    if format_ in ("csv", "tsv"):
        separator = "," if format_ == "csv" else "\t"
        stream.write(spreadsheet.header_line(first.columns, separator))
        for frame in frames:
            stream.write(spreadsheet.lines(frame, separator))
    elif format_ == "jsonl":
        for frame in frames:
            stream.write(frame.write_ndjson().encode())
    elif format_ == "json":
        stream.write(b"[")
        for index, frame in enumerate(frame for frame in frames if frame.height):
            stream.write(b"," * bool(index) + frame.write_json().encode()[1:-1])
        stream.write(b"]\n")
    else:
        _sink(frames, first.schema, format_, stream)


def _sink(
    frames: Iterator[pl.DataFrame], schema: pl.Schema, format_: Format, stream: BinaryIO
) -> None:
    # polars would raise errors of its own in place of the reader's and the stream's.
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from frames
        except Exception as error:
            failures.append(error)

    class Sink(io.RawIOBase):
        def write(self, chunk: Any) -> int:
            try:
                return stream.write(chunk)
            except OSError as error:
                failures.append(error)
                raise

    table, sink = register_io_source(source, schema=schema), cast(BinaryIO, Sink())
    try:
        if format_ == "parquet":
            table.sink_parquet(sink)
        else:
            table.sink_ipc(sink, compat_level=_OLDEST)
    finally:
        if failures:
            raise failures[0] from None
