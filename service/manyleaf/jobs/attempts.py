"""One try at a job. Its token fences it: once the job is cancelled, or taken by another attempt,
nothing that it writes has any effect."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from manyleaf.jobs.job import CurvePoint, Job
from manyleaf.store.database import Database
from manyleaf.store.tables import UNFINISHED, curve_points, jobs, now


class SupersededError(Exception):
    """The job is no longer this attempt's to run."""


class Attempt:
    def __init__(self, database: Database, job: Job, token: str) -> None:
        """Takes a job that nobody holds, or that this token does."""
        self.job, self._database, self._began = job, database, time.monotonic()
        self._is_ours = jobs.c.id == job.id, jobs.c.token == token
        is_free = jobs.c.token.is_(None) | (jobs.c.token == token)
        claim = jobs.update().where(
            jobs.c.id == job.id, jobs.c.attempts == job.attempts, UNFINISHED, is_free
        )
        claim = claim.values(status="running", token=token, attempts=job.attempts + 1)
        with database.writing() as connection:
            if not connection.execute(claim.values(started_at=job.started_at or now())).rowcount:
                raise SupersededError
            earlier = sa.select(curve_points.c.point).where(curve_points.c.job == job.id)
            points = [CurvePoint(**own) for own in connection.scalars(earlier)]
        # A resumed training goes through its rounds again.
        self._drawn = {(own.stage, own.recipe): own.round for own in points}

    @property
    def seconds(self) -> float:
        return self.job.seconds + time.monotonic() - self._began

    def check(self) -> None:
        with self._database.reading() as connection:
            if connection.scalar(sa.select(jobs.c.id).where(*self._is_ours)) is None:
                raise SupersededError

    @contextmanager
    def writing(self, **values: object) -> Iterator[sa.Connection]:
        """A transaction in which the job is still ours."""
        update = jobs.update().where(*self._is_ours).values(values | {"seconds": self.seconds})
        with self._database.writing() as connection:
            if not connection.execute(update).rowcount:
                raise SupersededError
            yield connection

    def record(self, points: Sequence[CurvePoint] = (), **values: object) -> None:
        if "progress" in values:
            so_far = values["progress"]
            values["progress"] = sa.case((jobs.c.progress < so_far, so_far), else_=jobs.c.progress)
        fresh = [own for own in points if own.round > self._drawn.get((own.stage, own.recipe), 0)]
        with self.writing(**values) as connection:
            if not fresh:
                return
            last = sa.select(sa.func.max(curve_points.c.number))
            before = connection.scalar(last.where(curve_points.c.job == self.job.id)) or 0
            for number, point in enumerate(fresh, before + 1):
                own = {"job": self.job.id, "number": number, "point": point.model_dump(mode="json")}
                connection.execute(curve_points.insert().values(own))


def requeue_abandoned(database: Database, *conditions: sa.ColumnElement[bool]) -> None:
    """With no condition, for the start of the only job worker, when nothing runs."""
    update = jobs.update().where(jobs.c.status == "running", *conditions)
    with database.writing() as connection:
        cause = "the server or its job worker died"
        connection.execute(update.values(status="queued", token=None, interruption=cause))
