"""Ending a job's row, which the registry does too when it deletes what the job needs."""

import sqlalchemy as sa

from manyleaf.store.aliases import target_of
from manyleaf.store.names import CURRENT
from manyleaf.store.tables import UNFINISHED, count_one, jobs, now


def end_job(connection: sa.Connection, job_id: str, status: str, **values: object) -> None:
    """An ended job never changes, so the first outcome to be recorded stands."""
    if model := connection.scalar(sa.select(jobs.c.model).where(jobs.c.id == job_id, UNFINISHED)):
        values["live_version"] = target_of(connection, model, CURRENT)
        values |= {"status": status, "token": None, "finished_at": now()}
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(values))
        count_one(connection, f"jobs {status}")
