"""Removes what ended jobs, old jobs and dead processes have left.

The folder or bucket may hold other programs' files, and other services'. So a file is removed only
if a row of this database names it, and the row goes after the file. Only a job's folder is
ever listed, since one odd key, such as "a//b", fails a bucket's whole listing.
"""

from contextlib import suppress
from datetime import timedelta

from manyleaf.jobs.records import JobRecords
from manyleaf.store.datasets import Datasets
from manyleaf.store.errors import ConflictError, NotFoundError
from manyleaf.store.registry import ABANDONED_AFTER, Registry
from manyleaf.store.repository import Repository
from manyleaf.store.tables import now


class Cleanup:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._records = repository, JobRecords(repository.database)
        self._datasets, self._registry = Datasets(repository), Registry(repository)
        self._cleared_jobs: set[str] = set()

    def at_start(self) -> None:
        """Only for an embedded repository, before any other process of the server runs."""
        self._datasets.drop_abandoned(now())
        self._registry.sweep(now() + ABANDONED_AFTER)

    def regularly(self, keep_jobs: timedelta) -> None:
        for job_id in self._records.ended_before(now() - keep_jobs):
            with suppress(NotFoundError):
                self.delete(job_id)
        self._datasets.drop_abandoned(now() - ABANDONED_AFTER)
        self._registry.sweep(now())
        self._repository.database.keep_reserve()
        ended = set(self._records.ended_before(now()))
        self._cleared_jobs &= ended
        for job_id in ended - self._cleared_jobs:
            self.drop_checkpoints(job_id)
            self._cleared_jobs.add(job_id)

    def after(self, job_id: str) -> None:
        """For a job that has ended, and whose process is gone."""
        self.drop_checkpoints(job_id)
        self._datasets.sweep()
        with suppress(NotFoundError):
            if self._records.get(job_id).status == "succeeded":
                self._repository.results[job_id].delete_drafts()
                return
        self._repository.results[job_id].delete()

    def drop_checkpoints(self, job_id: str) -> None:
        self._repository.checkpoints.within(job_id).clear()

    def delete(self, job_id: str) -> None:
        job = self._records.get(job_id)
        if job.finished_at is None:
            raise ConflictError(f"job {job.id} is {job.status}; cancel it first")
        self.drop_checkpoints(job.id)
        self._repository.results[job.id].delete()
        self._records.delete(job.id)
