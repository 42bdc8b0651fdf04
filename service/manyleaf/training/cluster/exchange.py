"""Peers on Dask workers. Arrays go over Dask's own connections, to the workers' usual ports."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from distributed import get_worker
from distributed.comm import connect
from distributed.protocol import to_serialize

from manyleaf.core.peers import Array, Join, Peers
from manyleaf.errors import CancelledError

_OPERATION = "manyleaf_deliver"
_SECONDS_BETWEEN_LOOKS = 0.2
_SMALL_BYTES = 1 << 16
# By a member's task key, and then by sender.
_inboxes: dict[str, list[SimpleQueue[Array]]] = {}


def open_inbox(keys: dict[str, str], dask_worker: Any) -> None:
    """Before any member starts. `keys` has each one's task key, by its worker's address."""
    dask_worker.handlers[_OPERATION] = _deliver
    _inboxes[keys[dask_worker.address]] = [SimpleQueue() for _ in keys]


def _deliver(key: str, sender: int, form: tuple[str, Sequence[int]], data: Any) -> None:
    with suppress(KeyError):
        _inboxes[key][sender].put(np.frombuffer(data, form[0]).reshape(form[1]))


class Exchange(Peers):
    is_alone = False

    def __init__(self, keys: dict[str, str], rank: int) -> None:
        super().__init__()
        self._members: Sequence[tuple[str, str]] = list(keys.items())
        self._rank, self._key, self._worker = rank, self._members[rank][1], get_worker()
        self._connections: dict[int, Any] = {}
        self._writing: Any = None
        self._inbox = _inboxes[self._key]

    def joined(self, own: Array, join: Join) -> Array:
        """By recursive doubling. Members beyond a power of two go through a partner."""
        self._check_wanted()
        rank, count = self._rank, len(self._members)
        paired = 1 << (count.bit_length() - 1)
        if rank >= paired:
            self._send(rank - paired, own)
            return self._receive(rank - paired)
        if has_extra := rank + paired < count:
            own = join(own, self._receive(rank + paired))
        for other in (rank ^ (1 << bit) for bit in range(paired.bit_length() - 1)):
            self._send(other, own)
            theirs = self._receive(other)
            own = join(own, theirs) if rank < other else join(theirs, own)
        if has_extra:
            self._send(rank + paired, own)
        return own

    def close(self) -> None:
        del _inboxes[self._key]
        self._start(self._disconnect())

    async def _disconnect(self) -> None:
        if self._writing:
            await asyncio.gather(asyncio.wrap_future(self._writing), return_exceptions=True)
        for connection in self._connections.values():
            await connection.close()

    def _send(self, other: int, values: Array) -> None:
        address, key = self._members[other]
        if other not in self._connections:
            connecting = connect(address, **self._worker.connection_args)
            self._connections[other] = self._start(connecting).result()
        message = {"op": _OPERATION, "reply": False, "key": key, "sender": self._rank}
        message["form"] = values.dtype.str, values.shape
        # Dask's serialisers spare a copy, but take longer than copying a small array does.
        is_small = values.nbytes < _SMALL_BYTES
        message["data"] = (
            values.tobytes() if is_small else to_serialize(values.ravel().data.cast("B"))
        )
        # By now the last has nearly always gone, where waiting for this one would cost a switch.
        if self._writing:
            self._writing.result()
        self._writing = self._start(self._connections[other].write(message))

    def _receive(self, other: int) -> Array:
        while True:
            with suppress(Empty):
                return self._inbox[other].get(timeout=_SECONDS_BETWEEN_LOOKS)
            self._check_wanted()

    def _check_wanted(self) -> None:
        """Dask cannot stop a running task. It marks it when its client gives up or goes away."""
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state not in ("executing", "long-running"):
            raise CancelledError("the training is no longer wanted")

    def _start(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._worker.loop.asyncio_loop)
