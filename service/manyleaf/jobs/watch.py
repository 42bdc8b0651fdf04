"""Follows a job's process, and holds it to its limits."""

import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from manyleaf.errors import ManyleafError
from manyleaf.jobs.attempts import Attempt
from manyleaf.jobs.child import Child
from manyleaf.jobs.messages import Message
from manyleaf.jobs.settings import JobSettings
from manyleaf.store.errors import UnreachableError

SECONDS_BETWEEN_LOOKS = 0.05
# A job that says nothing still has its time recorded.
SECONDS_BETWEEN_RECORDS = 5.0
_SECONDS_AWAY = 1.0
_MEMORY_FOR_JOBS = 0.8
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class StoppingError(Exception):
    """The worker is shutting down."""


def follow(
    attempt: Attempt, child: Child, settings: JobSettings, stopping: threading.Event
) -> Message:
    """The process's last message. Raises EOFError if it dies first."""
    most_memory, recorded = memory_limit(settings), time.monotonic()
    away_until = 0.0
    while not stopping.is_set():
        message = None
        if child.channel.has_message(SECONDS_BETWEEN_LOOKS):
            message = Message.model_validate_json(child.channel.receive())
            if message.is_last:
                return message
        # The job goes on while the database is down, and only its progress is lost.
        if (now := time.monotonic()) >= away_until:
            try:
                if message or now - recorded > SECONDS_BETWEEN_RECORDS:
                    message, recorded = message or Message(), now
                    attempt.record(message.points, **columns_of(message))
                else:
                    attempt.check()
            except UnreachableError:
                away_until = time.monotonic() + _SECONDS_AWAY
        if attempt.seconds > settings.max_job_seconds:
            raise ManyleafError(
                f"the job ran past the limit of {settings.max_job_seconds:g} seconds; set the "
                "parameter time_limit, use fewer rows, or raise MANYLEAF_MAX_JOB_SECONDS"
            )
        if _memory_of(child) > most_memory:
            raise ManyleafError(
                f"the job needed over the limit of {most_memory:,} bytes of memory; use fewer "
                "rows, columns or outputs, or raise MANYLEAF_MAX_JOB_MEMORY_BYTES"
            )
    raise StoppingError


def columns_of(message: Message) -> dict[str, object]:
    values = message.update.model_dump(mode="json")
    return {name: value for name, value in values.items() if value is not None}


def memory_limit(settings: JobSettings) -> int:
    total: int = psutil.virtual_memory().total
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            total = min(total, int(Path(path).read_text()))
    return settings.max_job_memory_bytes or int(total * _MEMORY_FOR_JOBS / settings.concurrent_jobs)


def _memory_of(child: Child) -> int:
    """Without mapped files, which the kernel can take back."""
    with suppress(psutil.NoSuchProcess):
        memory = psutil.Process(child.pid).memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0
