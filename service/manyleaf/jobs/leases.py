"""How workers on several machines share the jobs. The jobs' rows are the queue.

A worker keeps raising the `seconds` of each job that it runs. Any worker that sees that figure
stand still for a whole lease puts the job back. No clocks need agree, and time in which the
database could not be seen does not count.
"""

import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from manyleaf.jobs.attempts import requeue_abandoned
from manyleaf.jobs.runner import Runner
from manyleaf.jobs.settings import JobSettings
from manyleaf.store.database import Database
from manyleaf.store.errors import StorageError
from manyleaf.store.tables import jobs

_SECONDS_BETWEEN_POLLS = 0.2
_BEATS_IN_A_LEASE = 5
_OLDEST = sa.select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.position).limit(1)
_RUNNING = sa.select(jobs.c.id, jobs.c.token, jobs.c.seconds).where(jobs.c.status == "running")


class Leases:
    def __init__(self, database: Database, settings: JobSettings, runner: Runner) -> None:
        self._database, self._runner = database, runner
        self._pause = settings.job_lease_seconds / _BEATS_IN_A_LEASE
        for work in [self._beat, self._adopt, *[self._take_jobs] * settings.concurrent_jobs]:
            threading.Thread(target=work, daemon=True).start()

    def _take_jobs(self) -> None:
        while True:
            job_id = None
            with suppress(StorageError), self._database.reading() as connection:
                job_id = connection.scalar(_OLDEST)
            if job_id is None:
                time.sleep(_SECONDS_BETWEEN_POLLS)
            elif not self._runner.run(job_id):
                return

    def _beat(self) -> None:
        while True:
            time.sleep(self._pause)
            self._runner.beat()

    def _adopt(self) -> None:
        # For how many looks each running job has been as it is.
        still: dict[tuple[object, ...], int] = {}
        while True:
            time.sleep(self._pause)
            try:
                with self._database.reading() as connection:
                    running = list(map(tuple, connection.execute(_RUNNING)))
                still = {row: still.get(row, -1) + 1 for row in running}
                for (job_id, token, seconds), looks in still.items():
                    if looks >= _BEATS_IN_A_LEASE:
                        same = jobs.c.id == job_id, jobs.c.token == token, jobs.c.seconds == seconds
                        requeue_abandoned(self._database, *same)
            except StorageError:
                still = {}
