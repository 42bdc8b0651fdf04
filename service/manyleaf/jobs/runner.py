"""Takes queued jobs, trains each in a child process, and publishes the result."""

import logging
import threading

from manyleaf.errors import ManyleafError
from manyleaf.jobs.child import Child
from manyleaf.jobs.job import Job, Promote, Recipe, Status
from manyleaf.jobs.messages import Order, Update
from manyleaf.jobs.records import JobRecords
from manyleaf.model.model import Model
from manyleaf.store.catalog import Catalog
from manyleaf.store.datasets import Datasets
from manyleaf.store.names import CURRENT
from manyleaf.tables.limits import Limits

# A job that takes the machine down with it must not do so at every start.
MAX_ATTEMPTS = 3
SECONDS_AFTER_FAULT = 1.0

log = logging.getLogger(__name__)


class JobError(ManyleafError):
    """A job failed; the message is its public reason."""


class Runner:
    """Assumes that no other runner uses these records, which ModelsFolder's lock ensures."""

    def __init__(
        self,
        records: JobRecords,
        datasets: Datasets,
        catalog: Catalog,
        limits: Limits,
        *,
        workers: int,
        niceness: int,
    ) -> None:
        self._records = records
        self._datasets = datasets
        self._limits = limits
        self._catalog = catalog
        self._niceness = niceness
        # Held for every change of a job's status, so a cancel and a publish never cross.
        self._lock = threading.Condition()
        self._running: dict[str, Child | None] = {}
        self._stopping = False
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(workers)]

    def start(self) -> None:
        self._settle_abandoned()
        for worker in self._workers:
            worker.start()

    def stop(self) -> None:
        """Running jobs go back to the queue, and start afresh with the next runner."""
        with self._lock:
            self._stopping = True
            for child in filter(None, self._running.values()):
                child.kill()
            self._lock.notify_all()
        for worker in self._workers:
            worker.join()

    def submit(
        self, model: str, promote: Promote, recipe: Recipe, dataset: str, validation: str | None
    ) -> Job:
        """The data sets must be on disk already. The job is when this returns."""
        job = self._records.add(model, promote, recipe, dataset, validation)
        with self._lock:
            self._lock.notify()
        return job

    def cancel(self, job_id: str) -> Job:
        """A job that has already ended is returned as it is."""
        with self._lock:
            self._finish(self._records.get(job_id), "cancelled")
            if child := self._running.get(job_id):
                child.kill()
            return self._records.get(job_id)

    def _work(self) -> None:
        while not self._stopping:
            try:
                if claimed := self._claim():
                    self._run(*claimed)
            except Exception:
                log.exception("the job queue could not be updated; trying again")
                with self._lock:
                    self._lock.wait_for(lambda: self._stopping, SECONDS_AFTER_FAULT)

    def _claim(self) -> tuple[Job, Recipe] | None:
        with self._lock:
            if self._stopping:
                return None
            self._settle_abandoned()
            if claimed := self._records.claim_next():
                self._running[claimed[0].id] = None
            else:
                self._lock.wait()
            return claimed

    def _run(self, job: Job, recipe: Recipe) -> None:
        try:
            if model := self._train(job, recipe):
                self._publish(job, model)
        except ManyleafError as error:
            self._fail(job, str(error))
        except OSError as error:
            self._fail(job, f"the server could not run the job or keep its model: {error.strerror}")
        finally:
            with self._lock:
                del self._running[job.id]

    def _train(self, job: Job, recipe: Recipe) -> Model | None:
        """None if the job was cancelled or the runner is stopping."""
        with self._lock:
            if self._interrupted(job):
                return None
            child = self._running[job.id] = Child("manyleaf.jobs.trainer", self._niceness)
        try:
            return self._follow(job, child, self._order(job, recipe))
        except (EOFError, OSError):
            with self._lock:
                if self._interrupted(job):
                    return None
            raise JobError(f"the training process {child.close()}") from None
        finally:
            child.close()

    def _order(self, job: Job, recipe: Recipe) -> Order:
        path, validation = self._datasets.path, job.validation_dataset
        return Order(
            input=path(job.dataset),
            validation=None if validation is None else path(validation),
            init_model=self._catalog.path(recipe.init_model) if recipe.init_model else None,
            recipe=recipe,
            limits=self._limits,
        )

    def _follow(self, job: Job, child: Child, order: Order) -> Model:
        child.channel.send(order.model_dump_json().encode())
        while True:
            update = Update.model_validate_json(child.channel.receive())
            if update.data:
                self._records.describe(job.id, update.data)
            elif update.training:
                self._records.advance(job.id, update.progress, update.training)
            else:
                break
        if update.error is not None:
            raise JobError(update.error)
        return Model.from_bytes(child.channel.receive())

    def _interrupted(self, job: Job) -> bool:
        if self._stopping:
            # An orderly stop is not the job's fault, so it does not count as an attempt.
            self._records.requeue(job.id, job.attempts - 1)
        return self._records.get(job.id).status != "running"

    def _publish(self, job: Job, model: Model) -> None:
        with self._lock:
            if self._records.get(job.id).status == "running":
                promote = job.promote == "always"
                version = self._catalog.publish(job.model, model, job=job.id, promote=promote)
                # Last, so that whoever sees "succeeded" can already predict with the version.
                self._finish(job, "succeeded", version=version.number)

    def _settle_abandoned(self) -> None:
        """Deals with jobs marked running that nobody runs: left by a crash or a failed write."""
        for job in self._records.unfinished():
            if job.status != "running" or job.id in self._running:
                continue
            if version := self._catalog.version_made_by(job.model, job.id):
                self._finish(job, "succeeded", version=version.number)
            elif not self._datasets.path(job.dataset).exists():
                self._fail(job, "a restart interrupted it and its input is gone; submit it again")
            elif job.attempts >= MAX_ATTEMPTS:
                self._fail(job, f"it was interrupted {job.attempts} times; see the server's log")
            else:
                self._records.requeue(job.id, job.attempts)

    def _fail(self, job: Job, reason: str) -> None:
        self._finish(job, "failed", error=reason)

    def _finish(
        self, job: Job, status: Status, *, version: int | None = None, error: str | None = None
    ) -> None:
        with self._lock:
            if self._records.get(job.id).finished_at:
                return
            entry = self._catalog.entries.get(job.model)
            live = entry.aliases[CURRENT].number if entry else None
            self._records.finish(job.id, status, version=version, live_version=live, error=error)
            self._datasets.sweep()
        log.info("job %s for model %s: %s", job.id, job.model, status)
