"""JSON documents and JSON Lines."""

import re
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl
from pydantic_core import from_json

from manyleaf.errors import InputError
from manyleaf.tables import row_shapes
from manyleaf.tables.json_checks import check_json
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import error_at, rows_after, show_some
from manyleaf.tables.names import find, unless_placeholder
from manyleaf.tables.schema import default_names
from manyleaf.tables.sources.source import Request, Source, check_filled
from manyleaf.tables.sources.streams import read_ahead
from manyleaf.tables.sources.text_stream import TextStream
from manyleaf.tables.table import Cells, Table

if TYPE_CHECKING:
    from manyleaf.tables.sources.flat_lines import FlatLines

BLOCK_BYTES = 4 << 20
_FIRST_VALUE = re.compile(rb"\s*[\[{]").match


class Json(Source):
    origin = "json"

    def __init__(self, text: TextStream, request: Request) -> None:
        super().__init__(text.stream, request)
        self._text = text
        self._held: list[Any] | pl.DataFrame | None = None
        self._keys: Sequence[str] = ()
        self._flat: FlatLines | None = None
        # An export leaves out the keys of its nulls. In a request, an absent key is a mistake.
        self._is_request = False
        with closing(self._blocks()) as blocks:
            first, second = next(blocks), next(blocks, b"")
            start = first + second
            self.format = "jsonl" if _are_lines(start) else "json"
            if self.format == "json":
                self._open_document(b"".join([start, *blocks]))
        if self.format == "jsonl":
            self._open_lines(is_long=bool(second))
        self.names = list(map(unless_placeholder, self._keys))
        self.dialect.encoding = text.encoding or "utf-8"

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        if self._held is not None:
            yield self._table(self._held, positions)
            return
        earlier = 0
        with closing(read_ahead(self._lines())) as batches:
            for rows in batches:
                with rows_after(earlier):
                    table = self._table(rows, positions)
                yield table
                earlier += len(rows)

    def whole(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int] = ()
    ) -> Table:
        if self._held is None:
            frames = []
            with closing(self._lines()) as batches:
                for rows in batches:
                    if isinstance(rows, list):
                        break
                    frames.append(rows)
                else:
                    return self._table(pl.concat(frames), positions)
            # A column's type may depend on any of its rows.
            self._flat = None
            self._held = [row for rows in self._lines() for row in rows]
        return self._table(self._held, positions)

    def as_written(self, cells: Cells) -> pl.Series:
        series = super().as_written(cells)
        # A later line may hold text where the first hold numbers.
        return (
            series if self._held is not None or series.dtype.is_nested() else series.cast(pl.String)
        )

    def _table(self, rows: list[Any] | pl.DataFrame, positions: Sequence[int]) -> Table:
        self.request.limits.check_shape(len(rows), len(self._keys))
        if isinstance(rows, pl.DataFrame):
            # The keys of the first block come first.
            late = [pl.repeat(None, len(rows), eager=True)] * (len(self._keys) - rows.width)
            return Table(self.names, len(rows), [*rows, *late].__getitem__)
        if self._objects:
            row_shapes.check_all(rows, dict)
            if self.request.schema is None:
                check_filled(len(rows), len(positions), sum(map(len, rows)))
            table = row_shapes.table_from_objects(rows, self._keys, complete=self._is_request)
        else:
            table = row_shapes.table_from_arrays(rows, self._keys, named=self.named)
        return replace(table, names=self.names)

    def _open_document(self, text: bytes) -> None:
        if len(text) > BLOCK_BYTES and text.lstrip().startswith(b"["):
            from manyleaf.tables.sources.flat_lines import read_flat_array

            if flat := read_flat_array(text):
                (self._keys, self._held), self.rows = flat, len(flat[1])
                return
        document = _parse(text)
        rows, columns = _rows_of(document, self.request.limits)
        depth = self.request.limits.max_json_depth
        self._is_request = rows is not document and document.get("rows") is rows
        if rows is document or self._is_request:
            check_json(text, document, rows, depth)
        else:
            check_json(b"[%b]" % text, whole := [document], whole, depth + 1)
        self._held, self.rows = rows, len(rows)
        self._name_columns(rows, columns)

    def _open_lines(self, *, is_long: bool) -> None:
        """Looks for keys until the model's are found. Training needs every key that there is."""
        keys: dict[str, None] = {}
        request, earlier = self.request, 0
        with closing(self._lines()) as batches:
            for index, rows in enumerate(batches):
                self._held = None
                if isinstance(rows, list):
                    with rows_after(earlier):
                        self._name_columns(rows, None)
                    keys.update(dict.fromkeys(self._keys))
                    request.limits.check("max_columns", len(keys))
                    self._held = rows if index == 0 else None
                    if index == 0 and is_long and self._objects:
                        from manyleaf.tables.sources.flat_lines import FlatLines

                        self._flat = FlatLines(rows, self._keys)
                earlier += len(rows)
                learning = request.schema is None and bool(request.wanted) and self._objects
                if index and not learning and None not in find(request.wanted, list(keys)):
                    break
        self._keys = list(keys)

    def _name_columns(self, rows: list[Any], columns: Sequence[str] | None) -> None:
        self._objects = bool(rows) and type(rows[0]) is dict
        if self._objects:
            self._keys = row_shapes.keys_of(rows, self.request.limits)
        elif columns is not None or not rows:
            self._keys = list(dict.fromkeys(self.request.wanted)) if columns is None else columns
        else:
            row_shapes.check_all(rows[:1], list)
            self._keys, self.named = default_names(len(rows[0])), False

    def _lines(self) -> Generator[list[Any] | pl.DataFrame]:
        earlier = 0
        with closing(self._blocks()) as blocks:
            for block in blocks:
                if not block or block.isspace():
                    continue
                rows: list[Any] | pl.DataFrame | None
                rows = self._flat.read(block) if self._flat else None
                if rows is None:
                    with rows_after(earlier):
                        rows = _read_lines(block, self.request.limits)
                earlier += len(rows)
                self.request.limits.check_shape(earlier, len(self._keys))
                yield rows

    def _blocks(self) -> Generator[bytes]:
        parts: list[bytes] = []
        with closing(self._text.chunks(BLOCK_BYTES)) as chunks:
            for chunk in chunks:
                if b"\n" not in chunk:
                    chunk = chunk.replace(b"\r", b"\n")
                if len(chunk) >= BLOCK_BYTES // 2 and (end := chunk.rfind(b"\n") + 1):
                    yield b"".join([*parts, chunk[:end]])
                    parts, chunk = [], chunk[end:]
                parts.append(chunk)
        yield b"".join(parts)


def _are_lines(text: bytes) -> bool:
    """Within one document, a comma or a bracket would come between two lines like these."""
    if not (first := _FIRST_VALUE(text)) or (end := text.find(b"\n", first.end())) < 0:
        return False
    return text[:end].rstrip().endswith((b"]", b"}")) and bool(_FIRST_VALUE(text, end))


def _parse(text: bytes) -> Any:
    try:
        # It takes the bare NaN that Python writes, and whole numbers of any size.
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        raise InputError(f"the file is not valid JSON: {error}") from None


def _read_lines(block: bytes, limits: Limits) -> list[Any]:
    lines = list(filter(bytes.strip, block.split(b"\n")))
    text = b"[%b]" % b",".join(lines)
    rows = _parse_lines(text, lines)
    # The array around the lines is not the file's own.
    check_json(text, rows, rows, limits.max_json_depth + 1)
    return rows


def _parse_lines(text: bytes, lines: Sequence[bytes]) -> list[Any]:
    try:
        if len(rows := _parse(text)) == len(lines):
            return list(rows)
    except InputError:
        pass
    for index, line in enumerate(lines):
        try:
            from_json(line)
        except ValueError as error:
            problem = str(error).replace("line 1 ", "")
            raise error_at(index, None, f"the line is not valid JSON: {problem}") from None
    raise InputError("the JSON is nested too deeply; flatten the rows")


def _rows_of(document: Any, limits: Limits) -> tuple[list[Any], Sequence[str] | None]:
    """The rows and column names of the layouts that APIs and pandas write."""
    if type(document) is list:
        return document, None
    tables = [
        k for k, v in document.items() if type(v) is list and set(map(type, v[:1])) <= {dict, list}
    ]
    key = next((key for key in ("rows", "data") if key in tables), None)
    if key is None and len(tables) == 1 and document[tables[0]]:
        key = tables[0]
    if key is not None:
        columns = document.get("columns")
        return document[key], list(map(str, columns)) if type(columns) is list else None
    forms = set(map(type, document.values()))
    if forms == {dict}:
        # pandas' default: {column: {row label: value}}.
        labels = dict.fromkeys(label for column in document.values() for label in column)
        limits.check_shape(len(labels), len(document))
        check_filled(len(labels), len(document), sum(map(len, document.values())))
        columns = [list(map(column.get, labels)) for column in document.values()]
    elif forms == {list} and not any(document[key] for key in tables):
        columns = list(document.values())
        if len(set(map(len, columns))) > 1:
            raise InputError("the JSON's columns differ in length; use null for a missing value")
    elif len(tables) > 1:
        raise InputError(f'the JSON has several tables ({show_some(tables)}); call one "rows"')
    else:
        return [document], None
    return list(map(list, zip(*columns, strict=True))), list(document)
