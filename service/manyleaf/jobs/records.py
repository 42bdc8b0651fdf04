"""Jobs as rows in the database. The queued rows, oldest first, are the queue."""

import reprlib
from typing import Any, get_args

import sqlalchemy as sa

from manyleaf.jobs.job import Data, Job, Promote, Recipe, Status, Training
from manyleaf.store.database import Database
from manyleaf.store.datasets import check_present
from manyleaf.store.errors import NotFoundError
from manyleaf.store.files import new_key
from manyleaf.store.tables import UNFINISHED, jobs, now


class JobRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, model: str, promote: Promote, recipe: Recipe, dataset: str, validation: str | None
    ) -> Job:
        insert = jobs.insert().values(
            id=new_key(),
            dataset=dataset,
            validation_dataset=validation,
            model=model,
            promote=promote,
            recipe=recipe.model_dump(mode="json"),
            status="queued",
            attempts=0,
            progress=0.0,
            created_at=now(),
        )
        with self._database.writing() as connection:
            check_present(connection, [dataset] if validation is None else [dataset, validation])
            return _job(connection.execute(insert.returning(jobs)).one())

    def get(self, job_id: str) -> Job:
        for job in self._select(sa.select(jobs).where(jobs.c.id == job_id)):
            return job
        raise NotFoundError(f"there is no job {reprlib.repr(job_id)}; list the jobs to find its id")

    def latest(self, limit: int) -> list[Job]:
        return self._select(sa.select(jobs).order_by(jobs.c.position.desc()).limit(limit))

    def unfinished(self) -> list[Job]:
        return self._select(sa.select(jobs).where(UNFINISHED))

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("total")).group_by(jobs.c.status)
        with self._database.reading() as connection:
            found = {row.status: row.total for row in connection.execute(query)}
        return dict.fromkeys(get_args(Status), 0) | found

    def claim_next(self) -> tuple[Job, Recipe] | None:
        oldest = sa.select(sa.func.min(jobs.c.position)).where(jobs.c.status == "queued")
        claim = (
            jobs.update()
            .where(jobs.c.position == oldest.scalar_subquery())
            .values(status="running", attempts=jobs.c.attempts + 1, started_at=now())
        )
        with self._database.writing() as connection:
            row = connection.execute(claim.returning(jobs)).one_or_none()
        return (_job(row), Recipe.model_validate(row.recipe)) if row else None

    def describe(self, job_id: str, data: Data) -> None:
        self._update(job_id, data=data.model_dump(mode="json"))

    def advance(self, job_id: str, progress: float, training: Training) -> None:
        self._update(job_id, progress=progress, training=training.model_dump(mode="json"))

    def requeue(self, job_id: str, attempts: int) -> None:
        self._update(
            job_id, status="queued", attempts=attempts, progress=0, training=None, started_at=None
        )

    def finish(
        self,
        job_id: str,
        status: Status,
        *,
        version: int | None,
        live_version: int | None,
        error: str | None,
    ) -> None:
        self._update(
            job_id,
            status=status,
            progress=1.0 if status == "succeeded" else jobs.c.progress,
            version=version,
            live_version=live_version,
            error=error,
            finished_at=now(),
        )

    def _update(self, job_id: str, **values: object) -> None:
        """A finished job never changes, so the first outcome to be recorded stands."""
        with self._database.writing() as connection:
            connection.execute(jobs.update().where(jobs.c.id == job_id, UNFINISHED).values(values))

    def _select(self, query: sa.Select[*tuple[Any, ...]]) -> list[Job]:
        with self._database.reading() as connection:
            return [_job(row) for row in connection.execute(query)]


def _job(row: object) -> Job:
    return Job.model_validate(row, from_attributes=True)
