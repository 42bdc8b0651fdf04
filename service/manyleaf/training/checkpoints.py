"""Where a training keeps its runs, so that it can go on after a crash.

Nothing of the selection is saved. It runs again, and makes the same choices from the same losses,
while each run replays the rounds that its checkpoint holds.
"""

import hashlib
import json
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from manyleaf.core.arrays import Memory

# Raise it when what a run saves, or how it trains, changes within a version.
_FORMAT = 1
# A save must keep this many times the work that it costs, unless it is the run's last.
_WORK_PER_SAVE = 20
# Assumed until a save has been timed.
_BYTES_PER_SECOND = 3e8
# The checksum and the number of buffers. Their sizes follow, and then the buffers.
_HEADER = struct.Struct("<II")


class Checkpoints(Protocol):
    """The store of one job, whose data never changes. Keys are hex strings."""

    # The least time between two saves of a run. 0 saves after every round.
    seconds: float

    def load(self, key: str) -> bytes | None: ...

    def save(self, key: str, content: bytes) -> None:
        """Is atomic and thread-safe. It raises only to end the training."""


@cache
def _maker() -> tuple[str, int]:
    return version("manyleaf"), _FORMAT


class Slot:
    """One run's checkpoint, and when it is worth writing.

    `identity` is all that decides the run, as JSON. `began` is when the training did, by
    time.monotonic, and `size` is roughly how many bytes the first save will have.
    """

    def __init__(self, store: Checkpoints, began: float, identity: Any, size: int) -> None:
        self._store, self._began = store, began
        self._key = hashlib.sha256(json.dumps([_maker(), identity]).encode()).hexdigest()
        self._saved_at, self._cost = time.monotonic(), size / _BYTES_PER_SECOND
        # The run's own seconds since then. Runs take turns, so the clock would overstate them.
        self.unsaved_work = 0.0

    def load(self) -> Iterator[memoryview] | None:
        """The buffers that were saved. None if there are none, or they are damaged."""
        content = memoryview(self._store.load(self._key) or b"")
        if len(content) < _HEADER.size:
            return None
        checksum, count = _HEADER.unpack_from(content)
        if checksum != self._checksum(count, [content[_HEADER.size :]]):
            return None
        sizes = np.frombuffer(content, np.int64, count, _HEADER.size)
        bounds = accumulate(sizes.tolist(), initial=_HEADER.size + sizes.nbytes)
        return (content[start:end] for start, end in pairwise(bounds))

    def offer(self, buffers: Callable[[], Sequence[Memory]], *, is_last: bool) -> None:
        start, seconds = time.monotonic(), self._store.seconds
        is_due = start - (self._began if is_last else self._saved_at) >= seconds
        least_work = self._cost * (1 if is_last else _WORK_PER_SAVE) if seconds else 0
        if is_due and self.unsaved_work > least_work:
            # A training that fits in memory must not fail for want of room for a copy.
            with suppress(MemoryError):
                self._store.save(self._key, self._joined(buffers()))
            self._saved_at = time.monotonic()
            self._cost, self.unsaved_work = self._saved_at - start, 0.0

    def _joined(self, buffers: Sequence[Memory]) -> bytes:
        """They can be gigabytes. This copies them once, and a model's container several times."""
        body: list[Any] = [*buffers]
        body.insert(0, np.array([memoryview(own).nbytes for own in body], np.int64))
        return b"".join([_HEADER.pack(self._checksum(len(buffers), body), len(buffers)), *body])

    def _checksum(self, count: int, body: Sequence[Any]) -> int:
        """It covers the key, so another run's content does not pass."""
        checksum = zlib.crc32(f"{self._key} {count}".encode())
        for own in body:
            checksum = zlib.crc32(own, checksum)
        return checksum
