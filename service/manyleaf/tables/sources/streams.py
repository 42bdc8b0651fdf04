"""A file's bytes, decompressed and within the limit, as often as they are needed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any

from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import show_some

type File = str | PathLike[str] | bytes


OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_CHUNK = 1 << 20
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": zstd.open,
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
# zipfile raises RuntimeError for a password or an unknown method.
DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    RuntimeError,
)


class Stream:
    def __init__(self, file: File, limits: Limits) -> None:
        self._limits = limits
        self._file = file if isinstance(file, bytes) else _rereadable(file, limits)
        self.compression: str | None = None
        self._member: str | None = None
        self.size = len(self._file) if isinstance(self._file, bytes) else self._file.stat().st_size
        limits.check("max_bytes", self.size, "the file has")
        start = self.start(10)
        if start.startswith(b"\x1f\x8b"):
            self.compression = "gzip"
        elif start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
            self.compression = "bz2"
        elif start.startswith(b"\xfd7zXZ\0"):
            self.compression = "xz"
        # pzstd starts with a frame that readers skip.
        elif start.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
            self.compression = "zstd"
        elif start.startswith(b"PK\3\4") and (member := self._only_member()):
            self.compression, self._member = "zip", member

    def start(self, size: int) -> bytes:
        with self._open() as stream:
            return stream.read(size)

    def chunks(self, size: int = _CHUNK) -> Generator[bytes]:
        total = 0
        with self._open() as stream:
            while chunk := stream.read(size if self.compression else _to_line_end(stream, size)):
                total += len(chunk)
                self._limits.check("max_bytes", total, "the decompressed file has")
                yield chunk

    def seekable(self) -> Path | bytes:
        """For the formats that are not read from start to end."""
        if self.compression is None:
            return self._file
        with closing(self.chunks()) as chunks:
            return b"".join(chunks)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(open_binary(self._file))
                if self._member is not None:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self._member))
                elif self.compression is not None:
                    stream = stack.enter_context(_OPENERS[self.compression](stream))
                yield stream
        except DAMAGE as error:
            raise InputError(f"the file is damaged or cut short ({error}); copy it again") from None

    def _only_member(self) -> str | None:
        """The table in a zip archive; None if the archive is a workbook."""
        with self._open() as stream, zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
        if not _WORKBOOK_PARTS.isdisjoint(names):
            return None
        names = [name for name in names if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"the zip archive holds {show_some(names)}; give one table's file")
        return names[0]


def read_ahead[Item](items: Generator[Item]) -> Generator[Item]:
    """Makes the next item while the caller works on this one. A lone item needs no thread."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        yield from islice(items, 1)
        item = next(items, None)
        while item is not None:
            ahead = pool.submit(next, items, None)
            yield item
            item = ahead.result()


def _to_line_end(stream: IO[bytes], size: int) -> int:
    """A little more than `size`. A chunk of whole lines can be parsed without being copied."""
    start = stream.tell()
    stream.seek(start + size)
    more = len(stream.readline(size // 16))
    stream.seek(start)
    return size + more


def open_binary(file: Path | bytes) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def _rereadable(name: str | PathLike[str], limits: Limits) -> Path | bytes:
    # No library can take an absolute path for a URL.
    path = Path(name).absolute()
    try:
        with path.open("rb") as stream:
            if path.is_file():
                return path
            # A pipe gives its bytes only once.
            content = bytearray()
            while chunk := stream.read(_CHUNK):
                content += chunk
                limits.check("max_bytes", len(content), "the file has")
            return bytes(content)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
