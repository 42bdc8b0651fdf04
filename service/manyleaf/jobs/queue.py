"""The durable queue, on DBOS: it orders jobs, limits how many run, and recovers them.

A job is accepted by its row in the registry's database alone, and offered to the queue from there
until it has ended. So no crash can leave a job outside the queue, and a backup needs no queue.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID

from manyleaf.store.database import LOCK_WAIT_SECONDS, sqlite_tables

_NAME = "jobs"
_SECONDS_BETWEEN_POLLS = 0.2
_ENDED = ["SUCCESS", "ERROR", "CANCELLED"]


class Queue:
    """A process can have only one. `run` returns False to leave its job for the next process."""

    def __init__(self, folder: Path, concurrency: int, run: Callable[[str], bool]) -> None:
        # DBOS would otherwise add a handler with a format of its own.
        logging.getLogger("dbos").addHandler(logging.NullHandler())
        DBOS(
            config={
                "name": "manyleaf",
                "system_database_url": "sqlite:///queue",
                "system_database_engine": open_queue(folder),
                # By default, a change of code would orphan the jobs that wait.
                "application_version": "1",
                "executor_id": "embedded",
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "WARNING",
            }
        )

        # The runner counts attempts itself, since an orderly stop is not one.
        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def job(job_id: str) -> None:
            if not run(job_id):
                threading.Event().wait()

        self._job = job
        self._offered: set[str] = set()
        DBOS.launch()
        DBOS.register_queue(
            _NAME,
            global_concurrency=concurrency,
            polling_interval_sec=_SECONDS_BETWEEN_POLLS,
            on_conflict="always_update",
        )

    def offer(self, unfinished: Sequence[str]) -> None:
        """A job that is in the queue already stays where it is."""
        for job_id in unfinished:
            if job_id not in self._offered:
                with SetWorkflowID(job_id):
                    DBOS.enqueue_workflow(_NAME, self._job, job_id)
                self._offered.add(job_id)
                DBOS.wake_queue(_NAME)

    def forget_ended(self) -> None:
        ended = DBOS.list_workflows(status=_ENDED, load_input=False, load_output=False)
        if ids := [workflow.workflow_id for workflow in ended]:
            DBOS.delete_workflows(ids)
            self._offered.difference_update(ids)


def open_queue(folder: Path) -> sa.Engine:
    """A damaged queue is replaced by an empty one, which the jobs' rows fill again."""
    path = folder / "queue.sqlite3"
    tables = sqlite_tables(path) if path.exists() else set()
    # The name is a common one, so a file that cannot be told for a queue is left as it is.
    if tables is None or (tables and "dbos_migrations" not in tables):
        path = folder / "manyleaf-queue.sqlite3"
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS})
    is_sound = False
    with suppress(sa.exc.DatabaseError), engine.connect() as connection:
        is_sound = connection.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
    if not is_sound:
        engine.dispose()
        for suffix in ("-wal", "-shm", ""):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    return engine
