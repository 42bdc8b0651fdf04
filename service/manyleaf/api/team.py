"""The server's processes. The first one answers requests, and keeps the others alive: the job
worker, and more HTTP workers on the same socket, whose figures it adds to its own."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from itertools import count
from typing import Protocol

import orjson

from manyleaf.api.settings import Settings
from manyleaf.api.tally import Snapshot, added
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import Child
from manyleaf.jobs.loop import Loop
from manyleaf.jobs.settings import JobSettings, WorkerStart
from manyleaf.logs import fields

DRAIN_SECONDS = 8
SECONDS_BEFORE_RESTART = 1.0
_SECONDS_TO_EXIT = 2
_REPORTS_BETWEEN_WINDOWS = 4

log = logging.getLogger(__name__)


class Team(Protocol):
    # This worker's figures.
    own: Callable[[], Snapshot]
    windows: Callable[[], Snapshot]

    def start(self) -> None:
        """Once this worker is ready."""

    def report(self) -> None:
        """A few times a second."""

    def total(self) -> Snapshot: ...

    def begin_stopping(self) -> None: ...


class Leader:
    """Every total is made here, from snapshots that only grow, so no counter ever seems to fall."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        self._runs_jobs = settings.concurrent_jobs > 0
        self.own: Callable[[], Snapshot] = dict
        self.windows: Callable[[], Snapshot] = dict
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._children: set[Child] = set()
        self._keepers: list[threading.Thread] = []
        self._latest: dict[Child, Snapshot] = {}
        self._retired: Snapshot = {}

    def start(self) -> None:
        descriptors = [self._listener.fileno()]
        http = partial(self._keep, "manyleaf.api.worker", descriptors, self._hear_http_worker)
        jobs = partial(self._keep, "manyleaf.jobs.worker", [], self._hear_job_worker)
        for keep in ([jobs] if self._runs_jobs else []) + [http] * (self._settings.workers - 1):
            loop = Loop(keep, SECONDS_BEFORE_RESTART, "a worker could not be started or followed")
            self._keepers.append(loop.start(self._stopping))

    def report(self) -> None:
        """Its own figures are read when a total is made."""

    def total(self) -> Snapshot:
        with self._lock:
            others = [self._retired, *self._latest.values()]
        if self._runs_jobs:
            # The gauge must read 0, not vanish, while the job worker is gone.
            others.append({"gauges": {"job_worker": 0}})
        total: Snapshot = reduce(added, others, self.own() | self.windows())
        return total

    def begin_stopping(self) -> None:
        with self._lock:
            self._stopping.set()
            for child in self._children:
                child.terminate()

    def close(self) -> None:
        """The others have been draining for as long as this one."""
        if not self._stopping.is_set():
            self.begin_stopping()
        overdue = threading.Timer(DRAIN_SECONDS + _SECONDS_TO_EXIT, self._kill)
        overdue.start()
        for keeper in self._keepers:
            keeper.join()
        overdue.cancel()

    def _kill(self) -> None:
        with self._lock:
            for child in self._children:
                child.kill()

    def _keep(self, module: str, descriptors: list[int], hear: Callable[[Child], None]) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            self._children.add(child := Child(module, descriptors=descriptors))
        try:
            with suppress(EOFError, OSError):
                hear(child)
        finally:
            ending = child.close(_SECONDS_TO_EXIT)
            with self._lock:
                self._children.remove(child)
                counters = self._latest.pop(child, {}).get("counters", {})
                self._retired = added(self._retired, {"counters": counters})
        if not self._stopping.is_set():
            log.error("a worker %s", ending, extra=fields(worker=module))

    def _hear_job_worker(self, child: Child) -> None:
        settings = self._settings
        own = JobSettings(**settings.model_dump(include=set(JobSettings.model_fields)))
        start = WorkerStart(
            models=settings.models,
            database_url=settings.database,
            settings=own,
            limits=settings.for_training(),
        )
        child.channel.send(start.model_dump_json().encode())
        while True:
            is_up = int(child.channel.receive())
            with self._lock:
                self._latest[child] = {"gauges": {"job_worker": is_up}}

    def _hear_http_worker(self, child: Child) -> None:
        settings = orjson.dumps(self._settings.model_dump(), default=_as_text)
        child.channel.send(settings, b"%d" % self._listener.fileno())
        while True:
            asks, snapshot = orjson.loads(child.channel.receive())
            with self._lock:
                self._latest[child] = self._latest.get(child, {}) | snapshot
            if asks:
                child.channel.send(orjson.dumps(self.total()))


class Member:
    """Any HTTP worker but the first."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._lock, self._reports = channel, threading.Lock(), count()
        self.own: Callable[[], Snapshot] = dict
        self.windows: Callable[[], Snapshot] = dict

    def start(self) -> None:
        """It keeps no processes alive."""

    def report(self) -> None:
        windows = self.windows() if next(self._reports) % _REPORTS_BETWEEN_WINDOWS == 0 else {}
        # If the first worker is gone, this process is about to follow it.
        with self._lock, suppress(ConnectionError):
            self._channel.send(orjson.dumps([False, self.own() | windows]))

    def total(self) -> Snapshot:
        with self._lock:
            self._channel.send(orjson.dumps([True, self.own() | self.windows()]))
            total: Snapshot = orjson.loads(self._channel.receive())
        return total

    def begin_stopping(self) -> None:
        """It has none to stop."""


def _as_text(value: object) -> str:
    return str(getattr(value, "get_secret_value", lambda: value)())
