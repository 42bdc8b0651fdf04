"""The matrix's interfaces, and how a cell is timed."""

import http.client
import itertools
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from benchmarks import servers
from benchmarks.options import Options
from benchmarks.servers import Server
from manyleaf import Client

SIZES = ("tiny", "usual", "large")
type Call = Callable[[], Any]
_ENOUGH_SECONDS = 0.15


@dataclass(frozen=True)
class Cell:
    feature: str
    interface: str
    size: str
    seconds: float
    baseline: str
    baseline_seconds: float

    @property
    def ratio(self) -> float:
        return self.baseline_seconds / self.seconds


def seconds(call: Call, warm_up: bool) -> float:
    """The median of repeated calls, or the time of one slow one."""
    timer = timeit.Timer(call)
    if warm_up:
        call()
    laps: list[float] = []
    while sum(laps) < _ENOUGH_SECONDS:
        laps.append(timer.timeit(1))
    return statistics.median_low(laps)


def compared(feature: str, interface: str, size: str, ours: Call, **peers: Call) -> Cell:
    warm_up = interface != "cli" or size == "tiny"
    times = {name: seconds(call, warm_up) for name, call in peers.items()}
    fastest = min(times, key=times.__getitem__)
    return Cell(feature, interface, size, seconds(ours, warm_up), fastest, times[fastest])


class Rig:
    """Servers start when first asked for, and stop with `stack`."""

    def __init__(self, options: Options, folder: Path, stack: ExitStack) -> None:
        self.options, self.folder, self._stack = options, folder, stack
        self._numbers = itertools.count()

    def picks(self, feature: str, interface: str) -> bool:
        return self.options.picks(f"{feature}:{interface}")

    def name(self) -> str:
        return f"m{next(self._numbers)}"

    def file(self, suffix: str, content: bytes = b"") -> Path:
        (path := self.folder / f"{self.name()}.{suffix}").write_bytes(content)
        return path

    @cached_property
    def server(self) -> Server:
        server = self._stack.enter_context(servers.manyleaf(self.folder / "models"))
        servers.await_job_worker(server)
        return server

    @cached_property
    def baseline(self) -> Server:
        return self._stack.enter_context(servers.app("matrix", self.folder, None))

    @cached_property
    def client(self) -> Client:
        return self._stack.enter_context(Client(self.server.url("/"), servers.KEY))

    def command(self, *arguments: object) -> Call:
        return partial(_run, "manyleaf.cli", *arguments)

    def script(self, *arguments: object) -> Call:
        return partial(_run, "benchmarks.matrix_baseline", *arguments)

    def request(
        self, server: Server, path: str, body: bytes | None, headers: Mapping[str, str] = {}
    ) -> Call:
        """By the standard library's client, which adds the least time of its own."""
        address = server.client.base_url
        connection = http.client.HTTPConnection(address.host, address.port)
        self._stack.enter_context(closing(connection))
        sent = {**servers.AUTHORIZATION, **headers}

        def send() -> bytes:
            connection.request("GET" if body is None else "POST", path, body, sent)
            response = connection.getresponse()
            content = response.read()
            if response.status >= 300:
                raise SystemExit(f"{path} answered {response.status}: {content[:500]!r}")
            return content

        return send


def _run(module: str, *arguments: object) -> None:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True, env=servers.environment())
    if ended.returncode:
        raise SystemExit(f"{' '.join(command)} failed: {ended.stderr[-1000:]}")
