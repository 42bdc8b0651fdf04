"""Takes one job to its end: runs it in a child process, tries again, and publishes the result."""

import logging
import threading
from contextlib import suppress

from manyleaf.jobs.attempts import Attempt, SupersededError
from manyleaf.jobs.child import Child
from manyleaf.jobs.cleanup import Cleanup
from manyleaf.jobs.job import Job, Status
from manyleaf.jobs.messages import Message, Order, StoredModel
from manyleaf.jobs.process import reason_for
from manyleaf.jobs.records import JobRecords
from manyleaf.jobs.settings import JobSettings
from manyleaf.jobs.watch import StoppingError, columns_of, follow
from manyleaf.logs import fields, request_id
from manyleaf.store.errors import NotFoundError, StorageError
from manyleaf.store.folder import ModelsFolder
from manyleaf.store.names import CURRENT
from manyleaf.store.registry import Registry
from manyleaf.store.versions import Origin, Version
from manyleaf.tables.limits import Limits

SECONDS_AFTER_FAULT = 0.5

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, folder: ModelsFolder, settings: JobSettings, limits: Limits) -> None:
        self.records = JobRecords(folder.database)
        self.cleanup = Cleanup(folder)
        self._folder, self._registry = folder, Registry(folder)
        self._settings, self._limits = settings, limits
        self._stopping = threading.Event()
        self._slots = threading.Semaphore(settings.concurrent_jobs)

    def run(self, job_id: str) -> bool:
        """Whether the job has ended. It has not if the runner was stopped."""
        with self._slots:
            while not self._stopping.is_set():
                try:
                    with suppress(NotFoundError):
                        if not (job := self.records.get(job_id)).finished_at:
                            self._try(job)
                            continue
                    self.cleanup.after(job_id)
                    return True
                except Exception:
                    log.exception("a job could not be recorded; trying again")
                    self._stopping.wait(SECONDS_AFTER_FAULT)
        return False

    def stop(self) -> None:
        """Returns once the running jobs are back in the queue."""
        self._stopping.set()
        for _ in range(self._settings.concurrent_jobs):
            self._slots.acquire()

    def _try(self, job: Job) -> None:
        request_id.set(job.request_id)
        if job.attempts >= self._settings.max_job_attempts:
            reason = f"it was cut short {job.attempts} times; the last time, {job.interruption}"
            self.records.finish(job.id, "failed", error=reason)
            _log(job, "failed")
            return
        with suppress(SupersededError):
            attempt = Attempt(self._folder.database, job)
            _log(job, "started")
            try:
                self._run_process(attempt)
            except StoppingError:
                # An orderly stop is not the job's fault, so it does not count as an attempt.
                attempt.record(status="queued", token=None, attempts=job.attempts)
            except SupersededError:
                raise
            except Exception as error:
                self._fail(attempt, reason_for(error))

    def _run_process(self, attempt: Attempt) -> None:
        order = self._order(attempt.job)
        child = Child("manyleaf.jobs.process", self._settings.training_niceness)
        try:
            child.channel.send(order.model_dump_json().encode())
            last = follow(attempt, child, self._settings, self._stopping)
            files = [child.channel.receive() for _ in range(2 if last.trained else 0)]
        except (EOFError, ConnectionError):
            # A service manager may signal every process at once, and reach the child first.
            if self._stopping.wait(SECONDS_AFTER_FAULT):
                raise StoppingError from None
            attempt.record(interruption=f"its process {child.close()}")
            _log(attempt.job, "was cut short")
            return
        finally:
            child.close()
        if last.update.error is not None:
            self._fail(attempt, last.update.error)
        elif last.trained is None:
            self._finish(attempt, "succeeded", **columns_of(last))
        else:
            self._publish(attempt, last, *files)

    def _order(self, job: Job) -> Order:
        path, validation = self._folder.datasets.path, job.validation_dataset
        rival = None
        if job.task.kind == "train" and job.task.promote == "if_better":
            entry = self._registry.entries(job.model).get(job.model)
            rival = self._stored(entry.aliases[CURRENT]) if entry else None
        return Order(
            task=job.task,
            input=path(job.dataset),
            validation=None if validation is None else path(validation),
            models=[self._stored(self._registry.resolve(name)) for name in job.task.uses],
            rival=rival,
            checkpoints=self._folder.checkpoints / job.id / str(rival.number if rival else 0),
            checkpoint_seconds=self._settings.checkpoint_seconds,
            result=self._folder.results.path(job.id),
            limits=self._limits,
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
        # On a full disk, the first write fails and frees the room that the second needs.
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
