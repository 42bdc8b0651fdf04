import pytest

from manyleaf.jobs.attempts import Attempt, SupersededError, requeue_abandoned
from manyleaf.jobs.job import CurvePoint
from manyleaf.jobs.records import JobRecords, Receipt
from manyleaf.jobs.tasks import TrainTask
from manyleaf.store.datasets import Datasets
from manyleaf.store.errors import NotFoundError
from manyleaf.tables.options import DataOptions

TASK = TrainTask(targets=["y"], options=DataOptions(), params={})


@pytest.fixture
def records(repository):
    return JobRecords(repository.database, 10)


@pytest.fixture
def job(repository, records):
    upload = Datasets(repository).begin()
    job = records.add("m", TASK, upload.id, None, Receipt())
    Datasets(repository).close(upload)
    return job


def points(*rounds):
    return [
        CurvePoint(stage="fit", recipe="r", round=n, training={}, validation=None) for n in rounds
    ]


def test_only_the_latest_attempt_can_write_and_none_after_a_cancel(repository, records, job):
    first = Attempt(repository.database, job, "first")
    with pytest.raises(SupersededError):
        Attempt(repository.database, records.get(job.id), "second")
    requeue_abandoned(repository.database)
    second = Attempt(repository.database, records.get(job.id), "second")
    with pytest.raises(SupersededError):
        first.record(progress=0.9)
    second.record(progress=0.5)
    records.finish(job.id, "cancelled")
    for late in (
        second.check,
        second.record,
        lambda: Attempt(repository.database, records.get(job.id), "second"),
    ):
        with pytest.raises(SupersededError):
            late()
    assert (records.get(job.id).status, records.get(job.id).progress) == ("cancelled", 0.5)


def test_a_resumed_job_repeats_no_point_and_its_progress_never_falls(repository, records, job):
    Attempt(repository.database, records.get(job.id), "second").record(points(1, 2), progress=0.5)
    Attempt(repository.database, records.get(job.id), "second").record(
        points(1, 2, 3), progress=0.25
    )
    assert records.points(job.id, 0, 10) == list(enumerate(points(1, 2, 3), 1))
    assert records.get(job.id).progress == 0.5


def test_a_job_cannot_be_recorded_on_a_deleted_data_set(records, job):
    with pytest.raises(NotFoundError, match="no data set"):
        records.add("m", TASK, job.dataset, None, Receipt())
