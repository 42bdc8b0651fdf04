"""Jobs as rows in the database, which is the truth about them."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

import sqlalchemy as sa

from manyleaf.errors import InputError, ManyleafError
from manyleaf.jobs.job import CurvePoint, Job, Status
from manyleaf.jobs.tasks import Task
from manyleaf.store.database import Database
from manyleaf.store.datasets import check_present
from manyleaf.store.errors import NotFoundError
from manyleaf.store.files import new_key
from manyleaf.store.job_endings import end_job
from manyleaf.store.registry import check_registered
from manyleaf.store.tables import UNFINISHED, counters, curve_points, jobs, now

ENDINGS = ("succeeded", "failed", "cancelled")


class QueueFullError(ManyleafError):
    """As many jobs wait as may."""


@dataclass(frozen=True)
class Receipt:
    """What identifies the request that made a job."""

    request_id: str | None = None
    idempotency_key: str | None = None
    request_sha256: str | None = None


class JobRecords:
    def __init__(self, database: Database, max_queued: float = math.inf) -> None:
        self._database, self._max_queued = database, max_queued

    def add(
        self,
        model: str,
        task: Task,
        dataset: str,
        validation: str | None,
        receipt: Receipt,
        like: str | None = None,
    ) -> Job:
        """The data sets must be on disk already. The job is when this returns. `like` is the
        version whose recipe it repeats."""
        values = vars(receipt) | {
            "id": new_key(),
            "kind": task.kind,
            "model": model,
            "task": task.model_dump(mode="json"),
            "uses": task.uses,
            "dataset": dataset,
            "validation_dataset": validation,
            "status": "queued",
            "attempts": 0,
            "seconds": 0.0,
            "progress": 0.0,
            "created_at": now(),
        }
        with self._database.writing() as connection:
            if earlier := self.made_for(receipt):
                return earlier
            self.check_room()
            check_present(connection, [dataset] if validation is None else [dataset, validation])
            check_registered(connection, [*task.uses, like] if like else task.uses)
            return _job(connection.execute(jobs.insert().values(values).returning(jobs)).one())

    def made_for(self, receipt: Receipt) -> Job | None:
        """The job of an earlier request with the same idempotency key."""
        if receipt.idempotency_key is None:
            return None
        for row in self._rows(jobs.c.idempotency_key == receipt.idempotency_key):
            if row.request_sha256 != receipt.request_sha256:
                raise InputError(
                    f"this Idempotency-Key made job {row.id} from another request; use a new key"
                )
            return _job(row)
        return None

    def check_room(self) -> None:
        if self.counts()["queued"] >= self._max_queued:
            raise QueueFullError(
                f"{self._max_queued:,} jobs are waiting already; try again later, cancel some, "
                "or raise MANYLEAF_MAX_QUEUED_JOBS"
            )

    def get(self, job_id: str) -> Job:
        for row in self._rows(jobs.c.id == job_id):
            return _job(row)
        raise NotFoundError(f"there is no job {reprlib.repr(job_id)}; list the jobs to find its id")

    def page(
        self, filters: Mapping[str, list[str]], limit: int, before: int | None
    ) -> tuple[list[Job], int | None]:
        """Newest first, with the `before` of the next page if there is one."""
        conditions: list[sa.ColumnElement[bool]] = [
            jobs.c[name].in_(values) for name, values in filters.items() if values
        ]
        if before is not None:
            conditions.append(jobs.c.position < before)
        rows = self._rows(*conditions, most=limit + 1)
        return list(map(_job, rows[:limit])), rows[-2].position if len(rows) > limit else None

    def points(self, job_id: str, after: int, limit: int) -> list[tuple[int, CurvePoint]]:
        own = curve_points.c.job == job_id, curve_points.c.number > after
        query = sa.select(curve_points).where(*own).order_by(curve_points.c.number).limit(limit)
        with self._database.reading() as connection:
            return [(row.number, CurvePoint(**row.point)) for row in connection.execute(query)]

    def unfinished(self) -> list[str]:
        """Their ids, oldest first."""
        query = sa.select(jobs.c.id).where(UNFINISHED).order_by(jobs.c.position)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def ended_before(self, time: datetime) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(sa.select(jobs.c.id).where(jobs.c.finished_at < time)))

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("total")).group_by(jobs.c.status)
        with self._database.reading() as connection:
            found = {row.status: row.total for row in connection.execute(query)}
        return dict.fromkeys(get_args(Status), 0) | found

    def endings(self) -> dict[str, int]:
        """How many jobs have ever ended in each way."""
        with self._database.reading() as connection:
            found = {row.name: row.value for row in connection.execute(sa.select(counters))}
        return {status: found.get(f"jobs {status}", 0) for status in ENDINGS}

    def longest_wait(self) -> float:
        query = sa.select(sa.func.min(jobs.c.created_at)).where(jobs.c.status == "queued")
        with self._database.reading() as connection:
            oldest = connection.scalar(query)
        return (now() - oldest).total_seconds() if oldest else 0.0

    def finish(self, job_id: str, status: Status, **values: object) -> None:
        if status == "succeeded":
            values["progress"] = 1
        with self._database.writing() as connection:
            end_job(connection, job_id, status, **values)

    def delete(self, job_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(jobs.delete().where(jobs.c.id == job_id, ~UNFINISHED))

    def _rows(self, *conditions: sa.ColumnElement[bool], most: int = 1) -> list[Any]:
        query = sa.select(jobs).where(*conditions).order_by(jobs.c.position.desc()).limit(most)
        with self._database.reading() as connection:
            return list(connection.execute(query))


def _job(row: object) -> Job:
    return Job.model_validate(row, from_attributes=True)
