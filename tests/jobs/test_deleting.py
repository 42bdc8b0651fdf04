"""Deleting what unfinished jobs need."""

import pytest

from manyleaf.jobs.attempts import Attempt, SupersededError
from manyleaf.jobs.records import JobRecords, Receipt
from manyleaf.jobs.tasks import TrainTask
from manyleaf.store.datasets import Datasets
from manyleaf.store.errors import ConflictError, NotFoundError
from manyleaf.store.registry import Registry
from manyleaf.tables.options import DataOptions
from tests.store.samples import register, regressor

MODEL = regressor()


@pytest.fixture
def registry(repository):
    registry = Registry(repository)
    for _ in range(2):
        register(registry, "m", MODEL)
    return registry


@pytest.fixture
def records(repository):
    return JobRecords(repository.database)


@pytest.fixture
def submit(repository, records):
    def submit(model, init_model=None, like=None):
        task = TrainTask(targets=["y"], options=DataOptions(), params={}, init_model=init_model)
        upload = Datasets(repository).begin()
        try:
            return records.add(model, task, upload.id, None, Receipt(), like)
        finally:
            Datasets(repository).close(upload)

    return submit


def test_deleting_a_model_cancels_the_jobs_that_train_or_use_it(registry, records, submit):
    running, queued, derived, other = submit("m"), submit("m"), submit("n", "m@1"), submit("m2")
    attempt = Attempt(registry.database, running, "token")
    registry.delete_model("m", is_forced=True)
    # A version is published in this transaction.
    with pytest.raises(SupersededError), attempt.writing():
        pass
    for job in map(records.get, (running.id, queued.id, derived.id)):
        assert (job.status, job.error) == ("cancelled", 'the model "m" was deleted')
        assert job.live_version is None
    assert records.unfinished() == [other.id]
    assert records.endings()["cancelled"] == 3


def test_a_model_can_be_deleted_before_its_first_version(registry, records, submit):
    job = submit("new")
    with pytest.raises(ConflictError, match=job.id):
        registry.delete_model("new", is_forced=False)
    registry.delete_model("new", is_forced=True)
    assert records.get(job.id).status == "cancelled"
    with pytest.raises(NotFoundError):
        registry.delete_model("new", is_forced=True)


def test_forcing_out_a_version_cancels_only_the_jobs_that_use_it(registry, records, submit):
    derived, other = submit("m", "m@2"), submit("m", "m@1")
    with pytest.raises(ConflictError, match=derived.id):
        registry.delete_version(registry.resolve("m@2"), is_forced=False)
    registry.delete_version(registry.resolve("m@2"), is_forced=True)
    assert records.get(derived.id).error == "m@2 was deleted"
    assert records.unfinished() == [other.id]


@pytest.mark.parametrize("field", ["init_model", "like"])
def test_a_job_is_refused_if_its_version_went_while_it_arrived(registry, submit, field):
    registry.delete_model("m", is_forced=True)
    with pytest.raises(NotFoundError, match="m@1 has been deleted"):
        submit("m", **{field: "m@1"})
