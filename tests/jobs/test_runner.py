import json
import os
import shutil
import signal

import pytest

from manyleaf.jobs.job import Recipe
from manyleaf.jobs.records import JobRecords
from manyleaf.jobs.runner import MAX_ATTEMPTS, Runner
from manyleaf.store.catalog import Catalog
from manyleaf.store.datasets import Datasets
from manyleaf.store.errors import NotFoundError
from manyleaf.store.folder import ModelsFolder
from manyleaf.store.registry import Registry
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import DataOptions
from tests.jobs.processes import children, has_ended, until
from tests.store.samples import ENDLESS, QUICK, TARGETS, regressor, table


def recipe(params):
    return Recipe(targets=TARGETS, options=DataOptions(), params=params)


class Queue:
    def __init__(self, path):
        self.folder = ModelsFolder(path)
        self.records = JobRecords(self.folder.database)
        self.catalog = Catalog(Registry(self.folder))
        self.datasets = Datasets(self.folder)
        self.inputs = path / "datasets"
        self.runner = self.new_runner()

    def new_runner(self, workers=1):
        return Runner(
            self.records, self.datasets, self.catalog, Limits(), workers=workers, niceness=1
        )

    def submit(self, params=QUICK, rows=300, promote="never"):
        upload = self.datasets.begin()
        upload.write(json.dumps(table(rows)).encode())
        upload.draft.commit()
        job = self.runner.submit("m", promote, recipe(params), upload.id, None)
        self.datasets.close(upload)
        return job.id

    def stored(self):
        return {path.stem for path in self.inputs.iterdir()}

    def submit_endless(self):
        return self.submit(ENDLESS, rows=20_000)

    def trainer_of(self, job_id):
        until(lambda: self.records.get(job_id).training)
        (pid,) = children(os.getpid(), "manyleaf.jobs.trainer")
        return pid

    def outcome(self, job_id):
        until(lambda: self.records.get(job_id).finished_at)
        return self.records.get(job_id)


@pytest.fixture
def queue(tmp_path):
    queue = Queue(tmp_path)
    yield queue
    queue.runner.stop()
    queue.folder.close()


def test_jobs_run_one_at_a_time_at_low_priority_and_cancel_ends_the_process(queue):
    queue.runner.start()
    first, second, third = queue.submit_endless(), queue.submit(), queue.submit()
    trainer = queue.trainer_of(first)
    ours = os.getpriority(os.PRIO_PROCESS, 0)
    assert os.getpriority(os.PRIO_PROCESS, trainer) == min(ours + 1, 19)
    assert queue.records.get(second).status == "queued"
    seen = queue.records.get(first).progress
    until(lambda: queue.records.get(first).progress > seen)

    assert queue.runner.cancel(second).status == "cancelled"
    assert queue.runner.cancel(first).status == "cancelled"
    done = queue.outcome(third)
    assert has_ended(trainer)
    assert (done.status, done.progress, done.version, done.live_version) == ("succeeded", 1, 1, 1)
    assert queue.records.get(second).started_at is None
    assert queue.records.get(first).status == "cancelled"
    assert queue.runner.cancel(third) == done
    assert queue.stored() == set()
    assert queue.catalog.in_memory("m").model.to_bytes() == regressor().to_bytes()


def test_more_workers_train_side_by_side(queue):
    queue.runner = queue.new_runner(workers=2)
    queue.runner.start()
    jobs = [queue.submit_endless(), queue.submit_endless()]
    until(lambda: all(queue.records.get(job).training for job in jobs))
    assert len(children(os.getpid(), "manyleaf.jobs.trainer")) == 2


def test_a_killed_trainer_fails_its_job_and_leaves_the_served_version(queue):
    served = queue.catalog.publish("m", regressor(), job=None, promote=False)
    queue.runner.start()
    job_id = queue.submit(ENDLESS, rows=20_000, promote="always")
    os.kill(queue.trainer_of(job_id), signal.SIGKILL)
    job = queue.outcome(job_id)
    assert (job.status, job.version, job.live_version) == ("failed", None, 1)
    assert "was killed" in job.error
    assert queue.catalog.in_memory("m").version == served


def test_a_model_that_cannot_be_stored_fails_its_job(queue, tmp_path):
    shutil.rmtree(tmp_path / "versions")
    queue.runner.start()
    job = queue.outcome(queue.submit())
    assert job.status == "failed"
    assert "No such file" in job.error
    assert str(tmp_path) not in job.error
    assert queue.catalog.entries == {}


def test_an_orderly_stop_puts_the_job_back_and_counts_no_attempt(queue):
    queue.runner.start()
    job_id = queue.submit_endless()
    trainer = queue.trainer_of(job_id)
    queue.runner.stop()
    job = queue.records.get(job_id)
    assert (job.status, job.attempts, job.progress) == ("queued", 0, 0)
    assert has_ended(trainer)
    assert queue.stored() == {job.dataset}


def test_jobs_left_by_a_crash_are_each_settled(queue):
    published, lost, doomed, sound = (queue.submit() for _ in range(4))
    queue.records.requeue(doomed, MAX_ATTEMPTS - 1)
    while queue.records.claim_next():
        pass
    queue.catalog.publish("m", regressor(), job=published, promote=False)
    queue.datasets.path(queue.records.get(lost).dataset).unlink()

    queue.runner.start()
    assert (queue.outcome(published).status, queue.outcome(published).version) == ("succeeded", 1)
    assert "restart" in queue.outcome(lost).error
    assert f"interrupted {MAX_ATTEMPTS} times" in queue.outcome(doomed).error
    assert (queue.outcome(sound).version, queue.outcome(sound).attempts) == (2, 2)
    until(lambda: queue.stored() == set())


def test_a_job_cannot_be_recorded_on_a_deleted_data_set(queue):
    queue.runner.start()
    first = queue.records.get(queue.submit_endless())
    assert queue.stored() == {first.dataset}
    with pytest.raises(NotFoundError, match="no data set"):
        queue.runner.submit("m", "never", recipe(QUICK), first.dataset, None)
