"""Decodes bodies and files in other processes.

A JSON parser holds the GIL until it is done, so a large body would stall every other request even
from a thread. And a file that exhausts memory or crashes a reader ends a parser, not the server.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import LifoQueue
from typing import Any

import orjson
from numpy.typing import NDArray

from manyleaf.api.admission import Room
from manyleaf.api.bulk_npy import parse_npy
from manyleaf.api.encoding import Kept
from manyleaf.api.limits import BodyLimits
from manyleaf.api.problems import Problem, Refusal
from manyleaf.api.requests import PredictQuery, TrainOrder
from manyleaf.api.settings import Settings
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import Child
from manyleaf.jobs.tasks import Recipe
from manyleaf.store.catalog import Catalog
from manyleaf.store.loaded import Loaded
from manyleaf.tables.description import Preview
from manyleaf.tables.options import ReadOptions

PROCESSES = 2

# The model, its inputs, the counts of unseen categories by feature, the kept columns, and findings.
type Decoded = tuple[Loaded, NDArray[Any], dict[str, int], Kept, Sequence[str]]


class ParserPool:
    """Processes start on first use and then stay."""

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog = catalog
        self._limits = settings.model_dump_json(include=set(BodyLimits.model_fields)).encode()
        self._timeout = settings.parse_timeout_seconds
        self._room = Room(PROCESSES + settings.max_waiting, "reading files", "MAX_WAITING")
        self._threads = ThreadPoolExecutor(PROCESSES, "parser")
        # Last in, first out, so the second process starts only when two bodies overlap.
        self._idle: LifoQueue[Child | None] = LifoQueue()
        self._busy: set[Child | None] = set()
        for _ in range(PROCESSES):
            self._idle.put(None)

    async def training_order(self, body: bytes) -> TrainOrder:
        return TrainOrder.model_validate_json(await self._ask(b"order", "", body))

    async def preview(self, path: Path, options: ReadOptions) -> Preview:
        found = await self._ask(b"preview", options.model_dump_json(), str(path).encode())
        return Preview.model_validate_json(found)

    async def check_columns(
        self, recipe: Recipe, table: Path | None, validation: Path | None
    ) -> None:
        paths = orjson.dumps([path and str(path) for path in (table, validation)])
        await self._ask(b"check", recipe.model_dump_json(), paths)

    async def prediction(self, body: bytes, query: PredictQuery) -> Decoded:
        return await self.decoded(
            b"predict", query.model_dump_json(exclude_unset=True).encode(), body
        )

    async def imported(
        self, content_type: str, options: dict[str, list[str]], body: bytes
    ) -> bytes:
        return await self._ask(b"import", orjson.dumps([content_type, options]).decode(), body)

    async def decoded(self, task: bytes, argument: bytes, body: bytes) -> Decoded:
        def talk(channel: Channel) -> Decoded:
            channel.send(task, argument, body)
            reference = _reply(channel)[1].decode()
            try:
                loaded = self._catalog.get(reference)
            except Exception:
                # The parser is waiting either way; an empty key tells it to drop the rows.
                channel.send(b"")
                with suppress(Refusal):
                    _reply(channel)
                raise
            channel.send(loaded.version.file_key.encode())
            kind, unseen = _reply(channel)
            if kind == b"schema":
                channel.send(loaded.model.schema.model_dump_json().encode())
                _, unseen = _reply(channel)
            matrix, kept = parse_npy(channel.receive()), channel.receive()
            assert matrix is not None
            counts, findings = orjson.loads(unseen)
            return loaded, matrix, counts, kept, findings

        return await self._run(talk)

    def close(self) -> None:
        # Waiting for a parser that is still busy would hold up the server's exit.
        for child in filter(None, [*self._busy]):
            child.kill()
        self._threads.shutdown(cancel_futures=True)
        for child in filter(None, self._idle.queue):
            child.close()

    async def _ask(self, task: bytes, argument: str, body: bytes) -> bytes:
        def talk(channel: Channel) -> bytes:
            channel.send(task, argument.encode(), body)
            return _reply(channel)[1]

        return await self._run(talk)

    async def _run[Result](self, talk: Callable[[Channel], Result]) -> Result:
        def borrow_and_talk() -> Result:
            with self._borrow() as channel:
                return talk(channel)

        with self._room:
            return await asyncio.get_running_loop().run_in_executor(self._threads, borrow_and_talk)

    @contextmanager
    def _borrow(self) -> Iterator[Channel]:
        child = self._idle.get()
        try:
            if child is None or not child.alive:
                if child is not None:
                    child.close()
                child = Child("manyleaf.api.parser")
                child.channel.limit_silence(self._timeout)
                child.channel.send(self._limits)
            self._busy.add(child)
            try:
                yield child.channel
            except BlockingIOError:
                child.close()
                raise Refusal(
                    413,
                    f"reading the file took over {self._timeout:g} seconds; send fewer rows or "
                    "columns, or raise MANYLEAF_PARSE_TIMEOUT_SECONDS",
                ) from None
            except EOFError, OSError, MemoryError:
                detail = f"the process that read the body {child.close()}; send fewer rows at once"
                raise Refusal(503, detail) from None
        finally:
            self._busy.discard(child)
            self._idle.put(child)


def _reply(channel: Channel) -> tuple[bytes, bytes]:
    kind, payload = channel.receive(), channel.receive()
    if kind == b"refusal":
        problem = Problem.model_validate_json(payload)
        raise Refusal(
            problem.status,
            problem.detail,
            field=problem.field,
            row=problem.row,
            column=problem.column,
        )
    return kind, payload
