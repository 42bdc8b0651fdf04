"""The job worker: a process apart from the server, so that jobs never take its GIL."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

from manyleaf.jobs.attempts import requeue_abandoned
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.leases import Leases
from manyleaf.jobs.loop import Loop
from manyleaf.jobs.runner import Runner
from manyleaf.jobs.settings import JobSettings, WorkerStart
from manyleaf.store.repository import Repository
from manyleaf.tables.limits import Limits

SECONDS_BETWEEN_LOOKS = 0.1
SECONDS_BETWEEN_CLEANUPS = 60.0

log = logging.getLogger("manyleaf.jobs")


def work(
    repository: Repository,
    settings: JobSettings,
    limits: Limits,
    on_state: Callable[[bool], None],
) -> None:
    """Until SIGTERM or SIGINT, which puts the running jobs back in the queue. `on_state` hears
    whether jobs can be run, at the start and at each change."""
    stopping, runner = threading.Event(), Runner(repository, settings, limits)
    for stop in (signal.SIGTERM, signal.SIGINT):
        # Setting an event from a handler could deadlock with the wait that it interrupts.
        signal.signal(stop, lambda *_: threading.Thread(target=stopping.set).start())
    keep = timedelta(days=settings.keep_jobs_days)
    cleanup_pause = min(SECONDS_BETWEEN_CLEANUPS, keep.total_seconds())
    cleanups: list[Callable[[], None]] = [partial(runner.cleanup.regularly, keep)]
    if repository.is_shared:
        job_loops = Leases(repository.database, settings, runner).loops
    else:
        from manyleaf.jobs.queue import Queue

        requeue_abandoned(repository.database)
        _stop_when_a_thread_dies(stopping)
        queue = Queue(Path(repository.root), settings.concurrent_jobs, runner.run)
        job_loops = [
            Loop(
                lambda: queue.offer(runner.records.unfinished()),
                SECONDS_BETWEEN_LOOKS,
                "the job queue cannot be updated",
            )
        ]
        cleanups.append(queue.forget_ended)
    for loop in job_loops + [Loop(step, cleanup_pause, "a cleanup failed") for step in cleanups]:
        loop.start(stopping)
    on_state(was_up := True)
    while not stopping.wait(SECONDS_BETWEEN_LOOKS):
        # A loop that has recovered, and gone straight into a job, says so only when that ends.
        is_up = runner.is_busy or not any(loop.is_failing for loop in job_loops)
        if is_up != was_up:
            on_state(was_up := is_up)
    runner.stop()


def _stop_when_a_thread_dies(stopping: threading.Event) -> None:
    """The queue's library has threads too. The server starts another job worker."""
    report = threading.excepthook

    def report_and_stop(fault: threading.ExceptHookArgs) -> None:
        report(fault)
        stopping.set()

    threading.excepthook = report_and_stop


def main() -> None:
    channel, status = join_parent(is_expendable=False), 1
    try:
        start = WorkerStart.model_validate_json(channel.receive())
        repository = Repository(start.models, start.database_url, as_guest=True)
        work(repository, start.settings, start.limits, lambda is_up: channel.send(b"%d" % is_up))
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
