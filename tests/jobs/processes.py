"""Watching real processes."""

import time
from contextlib import suppress

import psutil


def until(condition, seconds=120):
    """The first true value. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def children(parent: int, command: str) -> list[int]:
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if command in " ".join(child.cmdline()):
                found.append(child.pid)
    return found


def has_ended(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    return True
