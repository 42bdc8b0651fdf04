"""The job worker: a process apart from the server, so that jobs never take its GIL."""

import logging
import os
import signal
import threading
import time
from datetime import timedelta

from manyleaf.jobs.attempts import requeue_abandoned
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.queue import Queue
from manyleaf.jobs.runner import Runner
from manyleaf.jobs.settings import WorkerStart
from manyleaf.store.folder import ModelsFolder

SECONDS_BETWEEN_LOOKS = 0.1
SECONDS_BETWEEN_CLEANUPS = 60.0
SECONDS_AFTER_FAULT = 1.0

log = logging.getLogger("manyleaf.jobs")


def main() -> None:
    channel, stopping = join_parent(is_expendable=False), threading.Event()
    # Setting an event from a handler could deadlock with the wait that it interrupts.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stopping.set).start())
    try:
        start = WorkerStart.model_validate_json(channel.receive())
        folder, settings = ModelsFolder(start.models, as_guest=True), start.settings
        runner = Runner(folder, settings, start.limits)
        requeue_abandoned(folder.database)
        queue = Queue(folder.path / "queue.sqlite3", settings.concurrent_jobs, runner.run)
        channel.send(b"")
        keep, cleanup_due = timedelta(days=settings.keep_jobs_days), 0.0
        while not stopping.wait(SECONDS_BETWEEN_LOOKS * bool(cleanup_due)):
            try:
                queue.offer(runner.records.unfinished())
                if time.monotonic() >= cleanup_due:
                    pause = min(SECONDS_BETWEEN_CLEANUPS, keep.total_seconds())
                    cleanup_due = time.monotonic() + pause
                    queue.forget_ended()
                    runner.cleanup.regularly(keep)
            except Exception:
                log.exception("the job queue could not be updated; trying again")
                stopping.wait(SECONDS_AFTER_FAULT)
        runner.stop()
    except (EOFError, ConnectionError):
        log.info("the server ended while its job worker started")
    except Exception:
        log.exception("the job worker failed")
    finally:
        # The queue's threads hold the jobs that the next worker will resume, and never return.
        os._exit(not stopping.is_set())


if __name__ == "__main__":
    main()
