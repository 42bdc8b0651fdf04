"""Takes one job to its end: runs it in a child process, tries again, and publishes the result."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from manyleaf.jobs.attempts import Attempt, SupersededError
from manyleaf.jobs.cleanup import Cleanup
from manyleaf.jobs.job import Job, Status
from manyleaf.jobs.messages import Message, Order, StoredModel
from manyleaf.jobs.process import reason_for
from manyleaf.jobs.records import JobRecords
from manyleaf.jobs.settings import JobSettings
from manyleaf.jobs.spare import Spare
from manyleaf.jobs.watch import StoppingError, columns_of, follow
from manyleaf.logs import fields, request_id
from manyleaf.store.errors import NotFoundError, StorageError, UnreachableError
from manyleaf.store.files import new_key, scratch_for
from manyleaf.store.names import CURRENT
from manyleaf.store.registry import Registry
from manyleaf.store.repository import Repository
from manyleaf.store.versions import Origin, Version
from manyleaf.tables.limits import Limits

SECONDS_AFTER_FAULT = 0.5

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, repository: Repository, settings: JobSettings, limits: Limits) -> None:
        self.records = JobRecords(repository.database)
        self.cleanup = Cleanup(repository)
        self._repository, self._registry = repository, Registry(repository)
        self._settings, self._limits = settings, limits
        self._stopping = threading.Event()
        self._attempts: set[Attempt] = set()
        self._slots = threading.Semaphore(settings.concurrent_jobs)
        self._spare = Spare(settings.training_niceness)

    def run(self, job_id: str) -> bool:
        """Until the job has ended or another worker has it. False if the runner was stopped."""
        token, is_failing = new_key(), False
        with self._slots:
            while not self._stopping.is_set():
                try:
                    with suppress(NotFoundError):
                        if not (job := self.records.get(job_id)).finished_at:
                            if self._try(job, token) or self.records.get(job_id).finished_at:
                                continue
                            return True
                    self._clean_up(job_id)
                    return True
                except Exception:
                    if not is_failing:
                        log.exception("a job could not be recorded; trying again")
                    is_failing = True
                    self._stopping.wait(SECONDS_AFTER_FAULT)
        return False

    @property
    def is_busy(self) -> bool:
        return bool(self._attempts)

    def beat(self) -> None:
        """Shows that the running jobs still have a worker."""
        for attempt in [*self._attempts]:
            with suppress(SupersededError):
                attempt.record()

    def stop(self) -> None:
        """Returns once the running jobs are back in the queue."""
        self._stopping.set()
        for _ in range(self._settings.concurrent_jobs):
            self._slots.acquire()
        self._spare.drop()

    def _clean_up(self, job_id: str) -> None:
        """The next job must not wait for a file that cannot be removed."""
        try:
            self.cleanup.after(job_id)
        except OSError, StorageError:
            log.exception("a job's files are left for the regular cleanup")

    def _try(self, job: Job, token: str) -> bool:
        """False if the job was not ours to take, or was taken from us."""
        request_id.set(job.request_id)
        try:
            self._attempts.add(attempt := Attempt(self._repository.database, job, token))
        except SupersededError:
            return False
        try:
            self._attempt(attempt)
        except SupersededError:
            return False
        finally:
            self._attempts.remove(attempt)
        return True

    def _attempt(self, attempt: Attempt) -> None:
        job = attempt.job
        if job.attempts >= self._settings.max_job_attempts:
            reason = f"it was cut short {job.attempts} times; the last time, {job.interruption}"
            self._finish(attempt, "failed", error=reason, attempts=job.attempts)
            return
        _log(job, "started")
        try:
            with scratch_for(self._repository.root) as scratch:
                self._run_process(attempt, scratch)
        except StoppingError:
            # An orderly stop is not the job's fault, so it does not count as an attempt.
            attempt.record(status="queued", token=None, attempts=job.attempts)
        except SupersededError:
            raise
        except Exception as error:
            self._patiently(partial(self._fail, attempt, reason_for(error)))

    def _patiently[Result](self, step: Callable[[], Result]) -> Result:
        """Waits for a database or a store that is down, so that no finished work is lost."""
        while True:
            with suppress(UnreachableError):
                return step()
            if self._stopping.wait(SECONDS_AFTER_FAULT):
                raise StoppingError

    def _run_process(self, attempt: Attempt, scratch: Path) -> None:
        order = self._patiently(partial(self._order, attempt, scratch))
        child = self._spare.take()
        try:
            child.channel.send(order.model_dump_json().encode())
            last = follow(attempt, child, self._settings, self._stopping)
            files = [child.channel.receive() for _ in range(2 if last.trained else 0)]
        except EOFError, ConnectionError:
            # A service manager may signal every process at once, and reach the child first.
            if self._stopping.wait(SECONDS_AFTER_FAULT):
                raise StoppingError from None
            self._patiently(partial(attempt.record, interruption=f"its process {child.close()}"))
            _log(attempt.job, "was cut short")
            return
        finally:
            child.close()
            # If there is no room for one now, the next job will say so.
            with suppress(OSError):
                self._spare.prepare()
        self._patiently(partial(self._conclude, attempt, last, files))

    def _conclude(self, attempt: Attempt, last: Message, files: list[bytes]) -> None:
        if last.update.error is not None:
            self._fail(attempt, last.update.error)
        elif last.trained is None:
            self._finish(attempt, "succeeded", **columns_of(last))
        else:
            self._publish(attempt, last, *files)

    def _order(self, attempt: Attempt, scratch: Path) -> Order:
        job = attempt.job
        tables = [
            self._repository.datasets[key] for key in (job.dataset, job.validation_dataset) if key
        ]
        rival = None
        if job.task.kind == "train" and job.task.promote == "if_better":
            with attempt.writing():
                if entry := self._registry.entries(job.model).get(job.model):
                    rival = self._stored(entry.aliases[CURRENT])
                    # The job needs this version even if it stops being the current one.
                    attempt.record(uses=[*job.task.uses, str(entry.aliases[CURRENT])])
        return Order(
            task=job.task,
            tables=tables,
            scratch=scratch,
            models=[self._stored(self._registry.resolve(name)) for name in job.task.uses],
            rival=rival,
            checkpoints=self._repository.checkpoints.within(
                f"{job.id}/{rival.number if rival else 0}"
            ),
            checkpoint_seconds=self._settings.checkpoint_seconds,
            result=self._repository.results[job.id],
            limits=self._limits,
            dask_scheduler=self._settings.dask_scheduler,
            dask_tables=self._settings.dask_tables,
        )

    def _stored(self, version: Version) -> StoredModel:
        model, row_hashes = self._registry.files(version)
        return StoredModel(number=version.number, model=model, row_hashes=row_hashes)

    def _publish(self, attempt: Attempt, last: Message, model: bytes, rows: bytes) -> None:
        """The version, its promotion and the job's end are one transaction."""
        job, trained = attempt.job, last.trained
        assert trained is not None
        origin = Origin(job.id, trained.recipe.model_dump(mode="json"), trained.data_sha256)
        with self._registry.staging(model, rows) as staged, attempt.writing(**columns_of(last)):
            version, reason = self._registry.add(job.model, staged, origin, trained.promotion)
            self.records.finish(job.id, "succeeded", version=version.number, live_reason=reason)
        _log(job, "succeeded")

    def _fail(self, attempt: Attempt, reason: str) -> None:
        attempt.check()
        # On a full disk, the first write fails and frees the room that the second needs.
        with suppress(OSError, StorageError):
            self.cleanup.drop_checkpoints(attempt.job.id)
        try:
            self._finish(attempt, "failed", error=reason, result=None)
        except StorageError:
            self._finish(attempt, "failed", error=reason, result=None)

    def _finish(self, attempt: Attempt, status: Status, **values: object) -> None:
        with attempt.writing():
            self.records.finish(attempt.job.id, status, **values)
        _log(attempt.job, status)


def _log(job: Job, event: str) -> None:
    # A job's error may quote its table, so it stays out of the log.
    log.info("a job %s", event, extra=fields(job=job.id, kind=job.kind, model=job.model))
