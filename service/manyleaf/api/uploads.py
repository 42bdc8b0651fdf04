"""Request bodies streamed to disk as data sets, raw or from a multipart form."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from manyleaf.api.problems import Refusal
from manyleaf.api.services import Services
from manyleaf.store.datasets import Datasets, Upload
from manyleaf.store.errors import StorageError

# A form's files go to disk, but its other fields stay in memory.
MAX_FIELDS = 20_000
MAX_FIELD_BYTES = 1 << 20
MAX_TEXT_BYTES = 16 << 20
# This much of a body goes to the writing thread at a time.
_BYTES_AT_ONCE = 1 << 20


class Arrivals:
    """What one request has brought. Its methods block on the disk."""

    def __init__(self, datasets: Datasets) -> None:
        self._datasets = datasets
        self.files: dict[str, Upload] = {}
        self.file_names: dict[str, str] = {}
        self.fields: dict[str, list[str]] = {}

    def begin(self, field: str) -> Upload:
        upload = self.files[field] = self._datasets.begin()
        return upload

    def add(self, field: str, content: bytes) -> None:
        self.begin(field).write(content)
        self.commit()

    def digests(self) -> dict[str, str]:
        return {field: upload.digest.hexdigest() for field, upload in self.files.items()}

    def commit(self) -> None:
        for field, upload in self.files.items():
            if not upload.size:
                raise Refusal(422, f"{field}: it is empty; send a table", field=field)
            upload.draft.commit()

    def close(self) -> None:
        for upload in self.files.values():
            upload.draft.close()
        # The job may be recorded already, and the regular cleanup will get to these.
        with suppress(StorageError):
            for upload in self.files.values():
                self._datasets.close(upload)


@asynccontextmanager
async def arriving(services: Services) -> AsyncIterator[Arrivals]:
    """Afterwards, a file stays only if it was listed or a job reads it."""
    arrivals = Arrivals(services.datasets)
    try:
        with services.uploads:
            yield arrivals
    except OSError as error:
        raise Refusal(503, f"the server could not store the table: {error.strerror}") from error
    finally:
        await asyncio.to_thread(arrivals.close)


async def receive_raw(request: Request, services: Services, arrivals: Arrivals) -> None:
    chunks = _chunks(request, services)
    upload = await asyncio.to_thread(arrivals.begin, "file")
    await _feed(chunks, upload.write)
    await asyncio.to_thread(arrivals.commit)


async def receive_form(
    request: Request, services: Services, arrivals: Arrivals, file_fields: Collection[str]
) -> None:
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary")
    if not boundary:
        raise Refusal(400, "the form's Content-Type has no boundary; let the client set it")
    form = _Form(arrivals, file_fields)
    try:
        await _feed(_chunks(request, services), form.parser(boundary).write)
    except (FormParserError, UnicodeError) as error:
        raise Refusal(400, f"the body is not a valid form with UTF-8 fields: {error}") from None
    if not form.ended:
        raise Refusal(400, "the form stops before its closing boundary; send all of it")
    await asyncio.to_thread(arrivals.commit)


def _chunks(request: Request, services: Services) -> AsyncIterator[bytes]:
    receive = services.within_limit(request.scope, request.receive, "max_upload_bytes")
    return Request(request.scope, receive).stream()


async def _feed(chunks: AsyncIterator[bytes], write: Callable[[bytes], object]) -> None:
    def write_waiting() -> None:
        for chunk in waiting:
            write(chunk)
        waiting.clear()

    waiting: list[bytes] = []
    size = 0
    async for chunk in chunks:
        waiting.append(chunk)
        if (size := size + len(chunk)) >= _BYTES_AT_ONCE:
            await asyncio.to_thread(write_waiting)
            size = 0
    await asyncio.to_thread(write_waiting)


class _Form:
    """Starlette's own would copy each file through the temporary folder, which may be memory."""

    def __init__(self, arrivals: Arrivals, file_fields: Collection[str]) -> None:
        self._arrivals = arrivals
        self._file_fields = file_fields
        self._header = bytearray()
        self._disposition = b""
        self._name = ""
        self._upload: Upload | None = None
        self._text = bytearray()
        self._fields_left, self._text_left = MAX_FIELDS, MAX_TEXT_BYTES
        self.ended = False

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_header,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_to_part,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        name = b"content-disposition"
        if self._header.lower().startswith(name):
            self._disposition = bytes(self._header[len(name) :])
        self._header.clear()

    def _begin_part(self) -> None:
        options = parse_options_header(self._disposition)[1]
        name = self._name = options.get(b"name", b"").decode()
        self._disposition, self._upload = b"", None
        if (b"filename" in options) != (name in self._file_fields):
            detail = f'{name}: send the table as a file named "file", and other fields as text'
            raise Refusal(422, detail, field=name)
        if name in self._arrivals.files:
            raise Refusal(422, f"{name}: it is given twice; keep one", field=name)
        if name in self._file_fields:
            self._upload = self._arrivals.begin(name)
            self._arrivals.file_names[name] = options[b"filename"].decode(errors="replace")

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._upload is not None:
            self._upload.write(memoryview(data)[start:end])
            return
        self._text += data[start:end]
        if len(self._text) > MAX_FIELD_BYTES:
            detail = f"{self._name}: it is over the limit of {MAX_FIELD_BYTES:,} bytes for a field"
            raise Refusal(413, detail, field=self._name)

    def _end_part(self) -> None:
        if self._upload is not None:
            return
        self._fields_left -= 1
        self._text_left -= len(self._name) + len(self._text)
        if self._fields_left < 0 or self._text_left < 0:
            limit = f"{MAX_FIELDS:,} fields or {MAX_TEXT_BYTES:,} bytes of text"
            raise Refusal(413, f"the form is over the limit of {limit}; send the order as JSON")
        self._arrivals.fields.setdefault(self._name, []).append(self._text.decode())
        self._text.clear()

    def _end(self) -> None:
        self.ended = True
