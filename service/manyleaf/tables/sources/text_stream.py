"""A text file as chunks of UTF-8."""

import codecs
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice

from manyleaf.errors import InputError
from manyleaf.tables.schema import Schema
from manyleaf.tables.sources.streams import Stream

WESTERN = "cp1252"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What spreadsheets and databases export in. Rarer ones would only make these harder to tell.
_LATIN = (WESTERN, "cp1250", "cp1254", "cp1257")
_OTHER_SCRIPTS = (
    *("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8-r"),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
)
# A word of those has two such bytes together, or the one that starts Japanese katakana.
_MAY_BE_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{2}|\x83").search
# The detector has next to no confidence in a lone £ or é, which is nearly always Western.
_WESTERN_FACTOR, _WESTERN_BONUS = 1.5, 0.004
# It takes Nordic words for Baltic ones.
_WEIGHTS = {"cp1257": 0.4}
# Any other reading must have this confidence, and this many times that of the next.
_LEAST_CONFIDENCE, _LEAD = 0.02, 2.5
_CANDIDATES_NAMED = 4
_CHUNK_BYTES = 1 << 16
_CHUNKS_SAMPLED, _CHUNKS_SEARCHED = 4, 1024
_LINES_FOR_CONTEXT, _CONTEXT_CELLS = 50, 4
# No character of those encodings has one of these as a later byte.
_CELL_ENDS = bytes.maketrans(b';\t"\r', b"," * 4)


class TextStream:
    def __init__(
        self,
        stream: Stream,
        encoding: str | None,
        usual: str | None = None,
        schema: Schema | None = None,
    ) -> None:
        """`usual` is the training file's code page, which a later file has unless it is Unicode.
        `schema` is that of the model which the rows are for."""
        self.stream, self._usual, self._schema = stream, usual, schema
        # Unknown for as long as the file is ASCII.
        self.encoding = encoding and codecs.lookup(encoding).name

    def chunks(self, size: int) -> Generator[bytes]:
        decoder, done = None, 0
        with closing(self.stream.chunks(size)) as chunks:
            try:
                for chunk in chunks:
                    first, done = not done, done + len(chunk)
                    if self.encoding is None and not chunk.isascii():
                        is_wide = first and b"\0" in chunk[:64]
                        self.encoding = self._choose([chunk] if is_wide else self._sample(done))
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

    def _choose(self, cells: Sequence[bytes]) -> str:
        """The detector's choice, unless the model knows the words under another encoding."""
        known = self._showing_known_words(cells)
        if len(known) == 1 or "utf-8" in known:
            return known[0]
        try:
            detected = _detect(b" ".join(cells), self._usual)
        except InputError:
            if not known:
                raise
            return known[0]
        return detected if detected in known or not known else known[0]

    def _showing_known_words(self, cells: Sequence[bytes]) -> list[str]:
        """The encodings under which the most cells are names or categories of the model's."""
        if self._schema is None or not (words := self._schema.non_ascii_words):
            return []
        counts = {
            codecs.lookup(name).name: sum(c.decode(name, "replace").strip() in words for c in cells)
            for name in ("utf-8", self._usual or WESTERN, *_LATIN, *_OTHER_SCRIPTS)
        }
        most = max(counts.values())
        return [name for name, count in counts.items() if count == most > 0]

    def _sample(self, at_least: int) -> list[bytes]:
        """The first different cells that are not ASCII, and a few neighbours to show their
        language. More would drown them."""
        cells: dict[bytes, None] = {}
        context: list[bytes] = []
        for sampled, text in enumerate(self._non_ascii_texts(at_least), 1):
            cells.update(dict.fromkeys(text.replace(b"\n", b",").split(b",")))
            context = context or _neighbours(text)
            if sampled == _CHUNKS_SAMPLED:
                break
        return [*(cell for cell in cells if not cell.isascii()), *context, b""]

    def _non_ascii_texts(self, at_least: int) -> Iterator[bytes]:
        """Whole cells, with commas between them."""
        unfinished = b""
        with closing(self.stream.chunks(_CHUNK_BYTES)) as chunks:
            for chunk in islice(chunks, at_least // _CHUNK_BYTES + _CHUNKS_SEARCHED):
                if (text := unfinished + chunk).isascii():
                    unfinished = b""
                    continue
                text = text.translate(_CELL_ENDS)
                end = max(text.rfind(b","), text.rfind(b"\n")) + 1
                text, unfinished = text[:end], text[end:]
                if not text.isascii():
                    yield text
        yield unfinished


def _neighbours(text: bytes) -> list[bytes]:
    """Plain words in the columns that have other characters."""
    rows = [line.split(b",") for line in text.split(b"\n", _LINES_FOR_CONTEXT)[1:-1]]
    columns = {index for row in rows for index, cell in enumerate(row) if not cell.isascii()}
    words = (row[index] for row in rows for index in columns if index < len(row))
    return list(dict.fromkeys(filter(bytes.isalpha, words)))[:_CONTEXT_CELLS]


def _detect(sample: bytes, usual: str | None) -> str:
    import chardet

    scripts = _OTHER_SCRIPTS if _MAY_BE_OTHER_SCRIPT(sample) else ()
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_CHUNK_BYTES,
        include_encodings=(*_UNICODE, *_LATIN, *scripts),
        no_match_encoding=None,
        compat_names=False,
    )
    named = [(codecs.lookup(g["encoding"]).name, g["confidence"]) for g in guesses if g["encoding"]]
    if named and named[0][0].startswith("utf"):
        return named[0][0].removesuffix("-sig")
    if usual and not codecs.lookup(usual).name.startswith("utf"):
        return codecs.lookup(usual).name
    weighted = [(name, confidence * _WEIGHTS.get(name, 1)) for name, confidence in named]
    return _clear_winner(sample[:_CHUNK_BYTES], sorted(weighted, key=lambda guess: -guess[1]))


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
