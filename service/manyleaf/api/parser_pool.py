"""Decodes bodies in other processes.

A JSON parser holds the GIL until it is done, so a large body would stall every other request even
from a thread. And a body that exhausts memory ends a parser process, not the server.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import LifoQueue
from typing import Any, TypeVar

from numpy.typing import NDArray

from manyleaf.api.decoding import read_npy
from manyleaf.api.problems import Problem, Refusal
from manyleaf.api.requests import TrainOrder
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import Child
from manyleaf.store.catalog import Catalog, Loaded
from manyleaf.tables.schema import Schema

PROCESSES = 2

_Result = TypeVar("_Result")


class ParserPool:
    """Processes start on first use and then stay."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._threads = ThreadPoolExecutor(PROCESSES, "parser")
        # Last in, first out, so the second process starts only when two bodies overlap.
        self._idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(PROCESSES):
            self._idle.put(None)

    async def training_order(self, body: bytes) -> TrainOrder:
        def talk(channel: Channel) -> TrainOrder:
            return TrainOrder.model_validate_json(_ask(channel, "train", "", body))

        return await self._run(talk)

    async def csv_matrix(self, body: bytes, schema: Schema) -> NDArray[Any]:
        def talk(channel: Channel) -> NDArray[Any]:
            return read_npy(_ask(channel, "csv", schema.model_dump_json(), body))

        return await self._run(talk)

    async def json_matrix(self, body: bytes, in_query: str | None) -> tuple[Loaded, NDArray[Any]]:
        def talk(channel: Channel) -> tuple[Loaded, NDArray[Any]]:
            reference = _ask(channel, "json", in_query or "", body).decode()
            schema = b""
            try:
                loaded = self._catalog.load(self._catalog.resolve(reference))
                schema = loaded.model.schema.model_dump_json().encode()
            finally:
                # The parser is waiting either way; an empty schema tells it to drop the rows.
                channel.send(schema)
                matrix = _reply(channel)
            return loaded, read_npy(matrix)

        return await self._run(talk)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for child in filter(None, self._idle.queue):
            child.close()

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
            try:
                yield child.channel
            except (EOFError, OSError, MemoryError):
                detail = f"the process that read the body {child.close()}; send fewer rows at once"
                raise Refusal(503, detail) from None
        finally:
            self._idle.put(child)


def _ask(channel: Channel, task: str, argument: str, body: bytes) -> bytes:
    channel.send(task.encode(), argument.encode(), body)
    return _reply(channel)


def _reply(channel: Channel) -> bytes:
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
    return payload
