"""How workers on several machines share the jobs. The jobs' rows are the queue.

A worker keeps raising the `seconds` of each job that it runs. Any worker that sees that figure
stand still for a whole lease puts the job back. No clocks need agree, and time in which the
database could not be seen does not count.
"""

import sqlalchemy as sa

from manyleaf.jobs.attempts import requeue_abandoned
from manyleaf.jobs.loop import Loop
from manyleaf.jobs.runner import Runner
from manyleaf.jobs.settings import JobSettings
from manyleaf.store.database import Database
from manyleaf.store.tables import jobs

_SECONDS_BETWEEN_POLLS = 0.2
_BEATS_IN_A_LEASE = 5
_OLDEST = sa.select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.position).limit(1)
_RUNNING = sa.select(jobs.c.id, jobs.c.token, jobs.c.seconds).where(jobs.c.status == "running")


class Leases:
    def __init__(self, database: Database, settings: JobSettings, runner: Runner) -> None:
        self._database, self._runner = database, runner
        # For how many looks each running job has been as it is.
        self._looks: dict[tuple[object, ...], int] = {}
        beat = settings.job_lease_seconds / _BEATS_IN_A_LEASE
        self.loops = [
            Loop(runner.beat, beat, "the running jobs' leases cannot be renewed"),
            Loop(self._adopt, beat, "the other workers' leases cannot be checked"),
            *(
                Loop(self._take_job, _SECONDS_BETWEEN_POLLS, "no job can be taken")
                for _ in range(settings.concurrent_jobs)
            ),
        ]

    def _take_job(self) -> bool:
        with self._database.reading() as connection:
            job_id = connection.scalar(_OLDEST)
        return job_id is not None and self._runner.run(job_id)

    def _adopt(self) -> None:
        # A look that fails starts every count again.
        earlier, self._looks = self._looks, {}
        with self._database.reading() as connection:
            running = list(map(tuple, connection.execute(_RUNNING)))
        looks = {row: earlier.get(row, -1) + 1 for row in running}
        for (job_id, token, seconds), count in looks.items():
            if count >= _BEATS_IN_A_LEASE:
                same = jobs.c.id == job_id, jobs.c.token == token, jobs.c.seconds == seconds
                requeue_abandoned(self._database, *same)
        self._looks = looks
