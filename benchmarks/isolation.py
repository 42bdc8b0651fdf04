"""Runs a measurement in a fresh process, where no other library's threads or memory linger."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any


@dataclass(frozen=True)
class Capped:
    seconds: float

    def __str__(self) -> str:
        return f"> {self.seconds:g} s"


@dataclass(frozen=True)
class Failed:
    reason: str

    def __str__(self) -> str:
        return f"no result: {self.reason}"


class Stopwatch:
    """Times blocks in the child. The cap applies to these alone, not to set-up or scoring."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self.laps: list[float] = []

    @contextmanager
    def lap(self) -> Iterator[None]:
        self._parent.send(("started", None))
        start = time.perf_counter()
        yield
        self.laps.append(time.perf_counter() - start)
        self._parent.send(("stopped", None))


def isolated[T](work: Callable[[Stopwatch], T], cap: float | None = None) -> T | Capped | Failed:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(work, sender))
    child.start()
    sender.close()
    assert child.pid is not None
    try:
        event = "stopped"
        while event != "finished":
            if event == "started" and cap is not None and not receiver.poll(cap):
                return Capped(cap)
            event, result = receiver.recv()
        return result  # type: ignore[no-any-return]
    except EOFError:
        child.join()
        return Failed(f"exit status {child.exitcode}")
    finally:
        # The group includes any compiler that the child started.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()
        receiver.close()


def _child(work: Callable[[Stopwatch], Any], parent: Connection) -> None:
    os.setsid()
    # Libraries' chatter must stay out of the Markdown.
    os.dup2(2, 1)
    try:
        result = work(Stopwatch(parent))
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        result = Failed(f"{type(error).__name__}: {first_line[:160]}")
    parent.send(("finished", result))
