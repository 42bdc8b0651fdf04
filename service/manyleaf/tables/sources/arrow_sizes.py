"""What an Arrow file's batches will take once decompressed, which no library tells beforehand.

The layout and the field numbers are those of Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


class Size(NamedTuple):
    rows: int
    inflated: int


class _Table:
    """A FlatBuffers table, reached through the offset stored at `reference`."""

    def __init__(self, data: bytes, reference: int = 0) -> None:
        self._data = data
        self._start = reference + _unpack("<I", data, reference)
        self._slots = self._start - _unpack("<i", data, self._start)

    def place(self, field: int) -> int | None:
        slot = 4 + 2 * field
        present = slot < _unpack("<H", self._data, self._slots)
        offset = _unpack("<H", self._data, self._slots + slot) if present else 0
        return self._start + offset if offset else None

    def number(self, field: int, code: str) -> int:
        place = self.place(field)
        return 0 if place is None else _unpack(code, self._data, place)

    def table(self, field: int) -> _Table:
        if (place := self.place(field)) is None:
            raise ValueError("a message has no header")
        return _Table(self._data, place)

    def structs(self, field: int, code: str) -> Iterator[tuple[Any, ...]]:
        if (place := self.place(field)) is not None:
            start = place + _unpack("<I", self._data, place) + 4
            end = start + _unpack("<I", self._data, start - 4) * struct.calcsize(code)
            if end > len(self._data):
                raise ValueError("a message is cut short")
            yield from struct.iter_unpack(code, self._data[start:end])


def stream_batch_sizes(stream: IO[bytes]) -> Iterator[Size]:
    length = stream.seek(0, 2)
    stream.seek(0)
    while stream.tell() < length and (size := _message(stream, length)) is not None:
        yield size


def file_batch_sizes(stream: IO[bytes]) -> Iterator[Size]:
    length = stream.seek(0, 2)
    footer_size = _unpack("<I", _read(stream, length - 10, 4, length), 0)
    footer = _Table(_read(stream, length - 10 - footer_size, footer_size, length))
    for field in 2, 3:
        for (offset,) in footer.structs(field, "<q16x"):
            _read(stream, offset, 0, length)
            yield _message(stream, length) or Size(0, 0)


def _message(stream: IO[bytes], length: int) -> Size | None:
    """Measures the message at the stream's position, and moves past it."""
    size = _unpack("<i", stream.read(4), 0)
    if size == -1:
        size = _unpack("<i", stream.read(4), 0)
    if size == 0:
        return None
    message = _Table(_read(stream, stream.tell(), size, length))
    body, kind, body_size = stream.tell(), message.number(1, "<B"), message.number(3, "<q")
    rows, inflated = 0, body_size
    if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
        batch = message.table(2) if kind == _RECORD_BATCH else message.table(2).table(1)
        rows = max(0, batch.number(0, "<q")) if kind == _RECORD_BATCH else 0
        if batch.place(3) is not None:
            # A compressed buffer starts with its full length, or -1 if it was left as it is.
            inflated = sum(
                max(stored, _unpack("<q", _read(stream, body + offset, 8, length), 0))
                for offset, stored in batch.structs(2, "<qq")
                if stored > 0
            )
    if not 0 <= body_size <= length - body:
        raise ValueError("a batch is cut short")
    stream.seek(body + body_size)
    return Size(rows, inflated)


def _read(stream: IO[bytes], start: int, size: int, length: int) -> bytes:
    if not 0 <= start <= start + size <= length:
        raise ValueError("it is cut short")
    stream.seek(start)
    return stream.read(size)


def _unpack(code: str, data: bytes, offset: int) -> int:
    if not 0 <= offset <= len(data) - struct.calcsize(code):
        raise ValueError("a message is cut short")
    return int(struct.unpack_from(code, data, offset)[0])
