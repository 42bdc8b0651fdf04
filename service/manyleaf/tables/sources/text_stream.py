"""A text file as chunks of UTF-8."""

import codecs
from collections.abc import Generator
from contextlib import closing

from manyleaf.errors import InputError
from manyleaf.tables.sources.streams import Stream

# In order of preference. A wider choice would read a short file differently from a long one,
# and a category at prediction time differently from the same one in training.
_ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252")
_SAMPLE_BYTES = 1 << 16


class TextStream:
    def __init__(self, stream: Stream, encoding: str | None, usual: str | None = None) -> None:
        """`usual` takes the place of Windows-1252 as the encoding of text that is not Unicode."""
        self.stream, self._usual = stream, usual
        # Unknown for as long as the file is ASCII.
        self.encoding = encoding and codecs.lookup(encoding).name

    def chunks(self, size: int) -> Generator[bytes]:
        decoder = None
        first = True
        with closing(self.stream.chunks(size)) as chunks:
            try:
                for chunk in chunks:
                    if self.encoding is None and not chunk.isascii():
                        self.encoding = _detect(chunk, self._usual)
                    if self.encoding is not None:
                        decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                        text = decoder.decode(chunk)
                        chunk = (text.removeprefix("\ufeff") if first else text).encode()
                    first = False
                    yield chunk
                if decoder is not None:
                    yield decoder.decode(b"", final=True).encode()
            except UnicodeError:
                raise _undecodable(f"is not all {self.encoding}") from None

    def start(self, size: int) -> bytes:
        with closing(self.chunks(size)) as chunks:
            return next(chunks, b"")


def _detect(chunk: bytes, usual: str | None) -> str:
    import charset_normalizer

    start = (len(chunk) - len(chunk.lstrip(bytes(range(128))))) // 4 * 4
    sample = chunk[start : start + _SAMPLE_BYTES]
    # The sample must not end within a character, and the end of a line never does.
    if b"\0" not in sample and b"\n" in sample[4:]:
        sample = sample[: sample.rindex(b"\n")]
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=list(_ENCODINGS), threshold=100, preemptive_behaviour=False
    )
    possible = {name for match in matches for name in match.could_be_from_charset}
    found = next((name for name in _ENCODINGS if name in possible), None)
    if usual and found in (None, "cp1252") and not codecs.lookup(usual).name.startswith("utf"):
        found = usual
    if found is None:
        raise _undecodable("is not UTF-8, UTF-16 or Windows-1252")
    return codecs.lookup(found).name


def _undecodable(problem: str) -> InputError:
    return InputError(
        f"the file {problem} text, nor a workbook, Parquet, Arrow or .npy; "
        "save it as UTF-8, or set encoding"
    )
