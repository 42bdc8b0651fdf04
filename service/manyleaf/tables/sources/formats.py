"""Tells a file's format from its first bytes. Each reader's library is imported when needed."""

import re

from manyleaf.tables.sources.source import Request, Source
from manyleaf.tables.sources.streams import OLD_EXCEL, File, Stream
from manyleaf.tables.sources.text_stream import TextStream

# A CSV header such as [id],[price] or {a},{b} is not JSON.
_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[\[{\]])').match
_ARFF = re.compile(rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s").match


def open_source(file: File, request: Request) -> Source:
    source = _reader(Stream(file, request.limits), request)
    request.limits.check_shape(source.rows or 0, len(source.names))
    return source


def _reader(stream: Stream, request: Request) -> Source:
    start = stream.start(8)
    if start.startswith(b"PAR1") and not start.decode("latin-1").isprintable():
        from manyleaf.tables.sources.columnar import Parquet

        return Parquet(stream, request)
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        from manyleaf.tables.sources.columnar import Arrow

        return Arrow(stream, request)
    if start.startswith(b"\x93NUMPY"):
        from manyleaf.tables.sources.npy import Npy

        return Npy(stream, request)
    if start.startswith((b"PK\3\4", OLD_EXCEL)):
        from manyleaf.tables.sources.workbook import Workbook

        return Workbook(stream, request)
    text = TextStream(
        stream, request.options.encoding, request.conventions.encoding, request.schema
    )
    head = text.start(1 << 16)
    if _ARFF(head):
        from manyleaf.tables.sources.arff import Arff

        return Arff(text, request)
    if _JSON(head):
        from manyleaf.tables.sources.json_files import Json

        return Json(text, request)
    from manyleaf.tables.sources.delimited import Delimited

    return Delimited(text, request)
