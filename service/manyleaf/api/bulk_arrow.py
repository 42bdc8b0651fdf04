"""Arrow bodies and answers of plain numbers, for which a frame would cost as much as the trees.

Reading refuses nothing: any other body is left to the general reader, which words the errors.
Every offset goes through struct or NumPy, which check it, so a damaged body can do no harm here.
"""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FILE_MAGIC = b"ARROW1\0\0"
_MESSAGE_MARK = b"\xff\xff\xff\xff"
ARROW_STARTS = (_FILE_MAGIC, _MESSAGE_MARK)
# The numbers that Arrow's Message.fbs and Schema.fbs give to these union members.
_SCHEMA, _RECORD_BATCH = 1, 3
_INTEGER, _FLOAT = 2, 3
_LONGEST_SCHEMA = 1 << 18
_MOST_BATCHES = 16


class _Table:
    """A FlatBuffers table, whose fields are known by their positions in its declaration."""

    def __init__(self, data: bytes, reference: int) -> None:
        self.data = data
        self._start = reference + self._read("<I", reference)
        self._slots = self._start - self._read("<i", self._start)

    def place(self, field: int) -> int:
        """0 for a field that is absent."""
        slot = 4 + 2 * field
        offset = self._read("<H", self._slots + slot) if slot < self._read("<H", self._slots) else 0
        return offset and self._start + offset

    def number(self, field: int, form: str) -> int:
        place = self.place(field)
        return place and self._read(form, place)

    def table(self, field: int) -> _Table:
        return _Table(self.data, self.place(field))

    def vector(self, field: int) -> tuple[int, int]:
        """Where its items start, and how many there are."""
        start = self.place(field) + self.number(field, "<I")
        return start + 4, self._read("<I", start)

    def pairs(self, field: int) -> NDArray[np.int64]:
        start, size = self.vector(field)
        return np.frombuffer(self.data, "<i8", 2 * size, start).reshape(size, 2)

    def _read(self, form: str, place: int) -> int:
        number: int = struct.unpack_from(form, self.data, place)[0]
        return number


def parse_arrow(body: bytes) -> tuple[tuple[str, ...], NDArray[Any]] | None:
    """The names, and a matrix in which null is NaN."""
    try:
        header, start = _file_schema(body) if body.startswith(_FILE_MAGIC) else _metadata(body, 0)
        if len(header) > _LONGEST_SCHEMA:
            return None
        names, types = _columns(header)
        blocks: list[NDArray[Any]] = []
        for _ in range(_MOST_BATCHES + 1):
            header, start = _metadata(body, start)
            if not header:
                return names, blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
            message = _Table(header, 0)
            size = message.number(3, "<q")
            if message.number(1, "B") != _RECORD_BATCH or not 0 <= size <= len(body) - start:
                return None
            blocks.append(_block(message.table(2), memoryview(body)[start : start + size], types))
            start += size
    except struct.error, ValueError, LookupError, TypeError, OverflowError:
        pass
    return None


class StreamWriter:
    """Writes float64 columns by changing the lengths in a stream that a library wrote."""

    def __init__(self, example: bytes) -> None:
        """`example` has the columns, and one batch with some rows and no nulls."""
        _, batch_start = _metadata(example, 0)
        header, data_start = _metadata(example, batch_start)
        self._head = example[:data_start]
        message, base = _Table(header, 0), data_start - len(header)
        batch = message.table(2)
        self._size_at, self._rows_at = base + message.place(3), base + batch.place(0)
        self._nodes_at, self._buffers_at = (base + batch.vector(field)[0] for field in (1, 2))

    def write(self, matrix: NDArray[np.float64]) -> bytes:
        (rows, width), head = matrix.shape, bytearray(self._head)
        struct.pack_into("<q", head, self._size_at, matrix.nbytes)
        struct.pack_into("<q", head, self._rows_at, rows)
        np.ndarray((width, 2), "<i8", head, self._nodes_at)[:, 0] = rows
        buffers = np.ndarray((width, 4), "<i8", head, self._buffers_at)
        buffers[:, 0] = buffers[:, 2] = np.arange(width) * (rows * 8)
        buffers[:, 1], buffers[:, 3] = 0, rows * 8
        columns = np.ascontiguousarray(matrix.T, "<f8")
        return b"".join([head, columns.data, _MESSAGE_MARK, bytes(4)])


def _metadata(body: bytes, start: int) -> tuple[bytes, int]:
    """A message's metadata, which is empty at the stream's end, and where its data starts."""
    mark, size = struct.unpack_from("<4sI", body, start)
    if mark != _MESSAGE_MARK or start + 8 + size > len(body):
        raise ValueError
    return body[start + 8 : start + 8 + size], start + 8 + size


def _file_schema(body: bytes) -> tuple[bytes, int]:
    """The schema's metadata, and where the first batch starts, which the footer says."""
    size, magic = struct.unpack("<I6s", body[-10:])
    footer = _Table(body[-10 - size : -10], 0)
    (start,) = struct.unpack_from("<Q", footer.data, footer.vector(3)[0])
    if not _FILE_MAGIC.startswith(magic):
        raise ValueError
    # polars writes the schema with no mark or length before it.
    header = body[len(_FILE_MAGIC) : start]
    return header[8:] if header.startswith(_MESSAGE_MARK) else header, start


@lru_cache(maxsize=16)
def _columns(header: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    message = _Table(header, 0)
    schema = message.table(2)
    big_endian = schema.number(0, "<h")
    if message.number(1, "B") != _SCHEMA or big_endian:
        raise ValueError
    first, size = schema.vector(1)
    names, types = [], []
    for index in range(size):
        field = _Table(header, first + 4 * index)
        start, length = field.vector(0)
        kind, details = field.number(2, "B"), field.table(3)
        # A dictionary's codes, or an extension type, would pass for numbers.
        annotated = field.place(4) or (field.place(6) and field.vector(6)[1])
        if annotated or kind not in (_INTEGER, _FLOAT) or length > 256:
            raise ValueError
        names.append(header[start : start + length].decode())
        if kind == _FLOAT:
            types.append({1: "<f4", 2: "<f8"}[details.number(0, "<h")])
        else:
            types.append(f"<{'i' if details.number(1, 'B') else 'u'}{details.number(0, '<i') // 8}")
    return tuple(names), tuple(types)


def _block(batch: _Table, data: memoryview, types: tuple[str, ...]) -> NDArray[Any]:
    rows, width = batch.number(0, "<q"), len(types)
    lengths, nulls = batch.pairs(1).T
    # Each column has two buffers: which cells are present, and the values.
    present_at, _, values_at, sizes = batch.pairs(2).reshape(width, 4).T
    compressed = batch.place(3)
    if compressed or not 0 < rows * width <= len(data) or lengths.tolist() != [rows] * width:
        raise ValueError
    starts = values_at.tolist()
    step = starts[1] - starts[0] if width > 1 else 1
    if types.count(types[0]) == width and types[0] in ("<f4", "<f8") and not nulls.any():
        itemsize = int(types[0][2:])
        evenly = step > 0 and starts == list(range(starts[0], starts[0] + step * width, step))
        if evenly and rows * itemsize <= sizes.min() and 0 <= starts[0] <= starts[-1] < len(data):
            return np.ndarray((rows, width), types[0], data, starts[0], (itemsize, step))
    block = np.empty((rows, width), order="F")
    for index, (dtype, start, size) in enumerate(zip(types, starts, sizes.tolist(), strict=True)):
        block[:, index] = np.frombuffer(data[start : start + size], dtype, rows)
    for index in np.flatnonzero(nulls).tolist():
        bits = np.frombuffer(data, np.uint8, (rows + 7) // 8, present_at[index])
        block[np.unpackbits(bits, count=rows, bitorder="little") == 0, index] = np.nan
    return block
