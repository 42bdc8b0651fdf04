"""A text file as chunks of UTF-8."""

import codecs
from collections.abc import Generator, Iterable
from contextlib import closing, suppress

from manyleaf.errors import InputError
from manyleaf.tables.sources.streams import Stream

WESTERN = "cp1252"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What spreadsheets and databases export in. Rarer ones would only make these harder to tell.
_CODE_PAGES = (
    *(WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("koi8-r", "gb18030", "big5", "cp932", "euc-jp", "cp949"),
)
# The detector has next to no confidence in a lone £ or é, which is nearly always Western.
_WESTERN_FACTOR, _WESTERN_BONUS = 1.5, 0.008
# Any other reading must have this confidence, and this many times that of the next.
_LEAST_CONFIDENCE, _LEAD = 0.02, 2.5
_CANDIDATES_NAMED = 4
_CHUNK_BYTES = 1 << 16
_CHUNKS_SAMPLED, _CHUNKS_SEARCHED = 4, 1024
# No character of those encodings has one of these as a later byte.
_CELL_ENDS = bytes.maketrans(b',;\t"\r', b"\n" * 5)


class TextStream:
    def __init__(self, stream: Stream, encoding: str | None, usual: str | None = None) -> None:
        """`usual` is the training file's code page, which a later file has unless it is Unicode."""
        self.stream, self._usual = stream, usual
        # Unknown for as long as the file is ASCII.
        self.encoding = encoding and codecs.lookup(encoding).name

    def chunks(self, size: int) -> Generator[bytes]:
        decoder, done = None, 0
        with closing(self.stream.chunks(size)) as chunks:
            try:
                for chunk in chunks:
                    first, done = not done, done + len(chunk)
                    if self.encoding is None and not chunk.isascii():
                        sample = chunk if first and b"\0" in chunk[:64] else self._sample(done)
                        self.encoding = _detect(sample, self._usual)
                    if self.encoding is not None:
                        decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                        text = decoder.decode(chunk)
                        chunk = (text.removeprefix("\ufeff") if first else text).encode()
                    yield chunk
                if decoder is not None:
                    yield decoder.decode(b"", final=True).encode()
            except UnicodeError:
                raise _undecodable(f"is not all {self.encoding} text") from None

    def start(self, size: int) -> bytes:
        with closing(self.chunks(size)) as chunks:
            return next(chunks, b"")

    def _sample(self, at_least: int) -> bytes:
        """The first different cells that are not ASCII. The others would drown them."""
        cells: dict[bytes, None] = {}
        unfinished, sampled = b"", 0
        with closing(self.stream.chunks(_CHUNK_BYTES)) as chunks:
            for index, chunk in enumerate(chunks):
                chunk = unfinished + chunk
                if chunk.isascii():
                    unfinished = b""
                else:
                    *finished, unfinished = chunk.translate(_CELL_ENDS).split(b"\n")
                    cells.update(dict.fromkeys(finished))
                    sampled += 1
                is_far = index > at_least // _CHUNK_BYTES + _CHUNKS_SEARCHED
                if sampled >= _CHUNKS_SAMPLED or is_far:
                    break
            else:
                cells[unfinished] = None
        return b" ".join(cell for cell in cells if not cell.isascii()) or unfinished


def _detect(sample: bytes, usual: str | None) -> str:
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_CHUNK_BYTES,
        include_encodings=(*_UNICODE, *_CODE_PAGES),
        no_match_encoding=None,
        compat_names=False,
    )
    named = [(codecs.lookup(g["encoding"]).name, g["confidence"]) for g in guesses if g["encoding"]]
    if named and named[0][0].startswith("utf"):
        return named[0][0].removesuffix("-sig")
    if usual and not codecs.lookup(usual).name.startswith("utf"):
        return codecs.lookup(usual).name
    return _clear_winner(sample[:_CHUNK_BYTES], named)


def _clear_winner(sample: bytes, guesses: Iterable[tuple[str, float]]) -> str:
    """Encodings that make the same text of the sample are one candidate."""
    by_text: dict[str, tuple[str, float]] = {}
    for encoding, confidence in (*guesses, (WESTERN, 0.0)):
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder(encoding)().decode(sample)
            _, confidence = by_text.setdefault(text, (encoding, confidence))
            if encoding == WESTERN:
                by_text[text] = WESTERN, confidence
    if not (candidates := dict(by_text.values())):
        raise _undecodable("is not text in a known encoding, a workbook, Parquet, Arrow or .npy")
    best, second, *_ = *candidates.values(), 0.0
    is_tie = best == second > _WESTERN_BONUS
    western = candidates.get(WESTERN, -1) * _WESTERN_FACTOR + _WESTERN_BONUS
    if western >= best and not is_tie:
        return WESTERN
    if best >= max(_LEAST_CONFIDENCE, _LEAD * second):
        return next(iter(candidates))
    listed = ", ".join(list(candidates)[:_CANDIDATES_NAMED])
    raise _undecodable(f"is not UTF-8, and has too little text to tell its encoding ({listed})")


def _undecodable(problem: str) -> InputError:
    return InputError(f"the file {problem}; save it as UTF-8, or set encoding")
