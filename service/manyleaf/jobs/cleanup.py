"""Removes what ended jobs, old jobs and dead processes have left."""

import shutil
from contextlib import suppress
from datetime import timedelta

from manyleaf.jobs.records import JobRecords
from manyleaf.store.datasets import Datasets
from manyleaf.store.errors import ConflictError, NotFoundError
from manyleaf.store.folder import ModelsFolder
from manyleaf.store.registry import ABANDONED_AFTER, Registry
from manyleaf.store.tables import now


class Cleanup:
    def __init__(self, folder: ModelsFolder) -> None:
        self._folder, self._records = folder, JobRecords(folder.database)
        self._datasets, self._registry = Datasets(folder), Registry(folder)

    def at_start(self) -> None:
        """Only before any other process of the server runs."""
        self._datasets.drop_abandoned(now())
        self._registry.sweep(now() + ABANDONED_AFTER)

    def regularly(self, keep_jobs: timedelta) -> None:
        for job_id in self._records.ended_before(now() - keep_jobs):
            with suppress(NotFoundError):
                self.delete(job_id)
        # In this order, so that a job that starts in between keeps its folder.
        folders = {path.name for path in self._folder.checkpoints.iterdir()}
        for job_id in folders.difference(self._records.unfinished()):
            self.drop_checkpoints(job_id)
        self._datasets.drop_abandoned(now() - ABANDONED_AFTER)
        self._registry.sweep(now())
        self._folder.database.keep_reserve()

    def after(self, job_id: str) -> None:
        """For a job that has ended, and whose process is gone."""
        self.drop_checkpoints(job_id)
        self._datasets.sweep()
        with suppress(NotFoundError):
            if self._records.get(job_id).status == "succeeded":
                return
        self._folder.results.delete(job_id)

    def drop_checkpoints(self, job_id: str) -> None:
        shutil.rmtree(self._folder.checkpoints / job_id, ignore_errors=True)

    def delete(self, job_id: str) -> None:
        job = self._records.get(job_id)
        if job.finished_at is None:
            raise ConflictError(f"job {job.id} is {job.status}; cancel it first")
        self._folder.results.delete(job.id)
        self._records.delete(job.id)
