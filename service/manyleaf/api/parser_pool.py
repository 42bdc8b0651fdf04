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
from typing import Any, TypeVar

import orjson
from numpy.typing import NDArray

from manyleaf.api.bulk_npy import parse_npy
from manyleaf.api.encoding import Kept
from manyleaf.api.limits import BodyLimits
from manyleaf.api.problems import Problem, Refusal
from manyleaf.api.requests import PredictQuery, TrainOrder
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import Child
from manyleaf.store.catalog import Catalog, Loaded
from manyleaf.tables.description import Preview
from manyleaf.tables.options import ReadOptions

PROCESSES = 2

_Result = TypeVar("_Result")
# The model, its inputs, the counts of unseen categories by feature, the kept columns, and findings.
Decoded = tuple[Loaded, NDArray[Any], dict[str, int], Kept, Sequence[str]]


class ParserPool:
    """Processes start on first use and then stay."""

    def __init__(self, catalog: Catalog, limits: BodyLimits) -> None:
        self._catalog = catalog
        self._limits = limits.model_dump_json(include=set(BodyLimits.model_fields)).encode()
        self._threads = ThreadPoolExecutor(PROCESSES, "parser")
        # Last in, first out, so the second process starts only when two bodies overlap.
        self._idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(PROCESSES):
            self._idle.put(None)

    async def training_order(self, body: bytes) -> TrainOrder:
        return TrainOrder.model_validate_json(await self._ask(b"order", "", body))

    async def preview(self, path: Path, options: ReadOptions) -> Preview:
        found = await self._ask(b"preview", options.model_dump_json(), str(path).encode())
        return Preview.model_validate_json(found)

    async def check_columns(
        self, order: TrainOrder, table: Path | None, validation: Path | None
    ) -> None:
        paths = orjson.dumps([path and str(path) for path in (table, validation)])
        fields = set(TrainOrder.model_fields)
        await self._ask(b"check", order.model_dump_json(include=fields, exclude_unset=True), paths)

    async def prediction(self, body: bytes, query: PredictQuery) -> Decoded:
        def talk(channel: Channel) -> Decoded:
            channel.send(b"predict", query.model_dump_json(exclude_unset=True).encode(), body)
            reference = _reply(channel)[1].decode()
            try:
                loaded = self._catalog.load(self._catalog.resolve(reference))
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
        self._threads.shutdown(cancel_futures=True)
        for child in filter(None, self._idle.queue):
            child.close()

    async def _ask(self, task: bytes, argument: str, body: bytes) -> bytes:
        def talk(channel: Channel) -> bytes:
            channel.send(task, argument.encode(), body)
            return _reply(channel)[1]

        return await self._run(talk)

    async def _run(self, talk: Callable[[Channel], _Result]) -> _Result:
        def borrow_and_talk() -> _Result:
            with self._borrow() as channel:
                return talk(channel)

        return await asyncio.get_running_loop().run_in_executor(self._threads, borrow_and_talk)

    @contextmanager
    def _borrow(self) -> Iterator[Channel]:
        child = self._idle.get()
        try:
            if child is None or not child.alive:
                if child is not None:
                    child.close()
                child = Child("manyleaf.api.parser")
                child.channel.send(self._limits)
            try:
                yield child.channel
            except (EOFError, OSError, MemoryError):
                detail = f"the process that read the body {child.close()}; send fewer rows at once"
                raise Refusal(503, detail) from None
        finally:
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
