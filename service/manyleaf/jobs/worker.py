"""The job worker: a process apart from the server, so that jobs never take its GIL."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from manyleaf.jobs.attempts import requeue_abandoned
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.leases import Leases
from manyleaf.jobs.runner import Runner
from manyleaf.jobs.settings import JobSettings, WorkerStart
from manyleaf.store.repository import Repository
from manyleaf.tables.limits import Limits

SECONDS_BETWEEN_LOOKS = 0.1
SECONDS_BETWEEN_CLEANUPS = 60.0
SECONDS_AFTER_FAULT = 1.0

log = logging.getLogger("manyleaf.jobs")


def work(
    repository: Repository, settings: JobSettings, limits: Limits, on_start: Callable[[], None]
) -> None:
    """Until SIGTERM or SIGINT, which puts the running jobs back in the queue."""
    stopping, runner, queue = threading.Event(), Runner(repository, settings, limits), None
    for stop in (signal.SIGTERM, signal.SIGINT):
        # Setting an event from a handler could deadlock with the wait that it interrupts.
        signal.signal(stop, lambda *_: threading.Thread(target=stopping.set).start())
    if repository.is_shared:
        Leases(repository.database, settings, runner)
    else:
        from manyleaf.jobs.queue import Queue

        requeue_abandoned(repository.database)
        queue = Queue(Path(repository.root), settings.concurrent_jobs, runner.run)
    on_start()
    keep, cleanup_due = timedelta(days=settings.keep_jobs_days), 0.0
    while not stopping.is_set():
        try:
            if queue:
                queue.offer(runner.records.unfinished())
            if time.monotonic() >= cleanup_due:
                cleanup_due = time.monotonic() + min(SECONDS_BETWEEN_CLEANUPS, keep.total_seconds())
                if queue:
                    queue.forget_ended()
                runner.cleanup.regularly(keep)
        except Exception:
            log.exception("the job queue could not be updated; trying again")
            stopping.wait(SECONDS_AFTER_FAULT)
        stopping.wait(SECONDS_BETWEEN_LOOKS)
    runner.stop()


def main() -> None:
    channel, status = join_parent(is_expendable=False), 1
    try:
        start = WorkerStart.model_validate_json(channel.receive())
        repository = Repository(start.models, start.database_url, as_guest=True)
        work(repository, start.settings, start.limits, lambda: channel.send(b""))
        status = 0
    except EOFError, ConnectionError:
        log.info("the server ended while its job worker started")
    except Exception:
        log.exception("the job worker failed")
    finally:
        # The queue's threads hold the jobs that the next worker will resume, and never return.
        os._exit(status)


if __name__ == "__main__":
    main()
