from contextlib import closing

import pytest

from manyleaf.jobs.attempts import Attempt, SupersededError
from manyleaf.jobs.job import CurvePoint
from manyleaf.jobs.records import JobRecords, Receipt
from manyleaf.jobs.tasks import TrainTask
from manyleaf.store.datasets import Datasets
from manyleaf.store.errors import NotFoundError
from manyleaf.store.folder import ModelsFolder
from manyleaf.tables.options import DataOptions

TASK = TrainTask(targets=["y"], options=DataOptions(), params={})


@pytest.fixture
def folder(tmp_path):
    with closing(ModelsFolder(tmp_path)) as folder:
        yield folder


@pytest.fixture
def records(folder):
    return JobRecords(folder.database, 10)


@pytest.fixture
def job(folder, records):
    upload = Datasets(folder).begin()
    job = records.add("m", TASK, upload.id, None, Receipt())
    Datasets(folder).close(upload)
    return job


def points(*rounds):
    return [
        CurvePoint(stage="fit", recipe="r", round=n, training={}, validation=None) for n in rounds
    ]


def test_only_the_latest_attempt_can_write_and_none_after_a_cancel(folder, records, job):
    first, second = Attempt(folder.database, job), Attempt(folder.database, job)
    with pytest.raises(SupersededError):
        first.record(progress=0.9)
    second.record(progress=0.5)
    records.finish(job.id, "cancelled")
    for late in (second.check, second.record, lambda: Attempt(folder.database, job)):
        with pytest.raises(SupersededError):
            late()
    assert (records.get(job.id).status, records.get(job.id).progress) == ("cancelled", 0.5)


def test_a_resumed_job_repeats_no_point_and_its_progress_never_falls(folder, records, job):
    Attempt(folder.database, job).record(points(1, 2), progress=0.5)
    Attempt(folder.database, job).record(points(1, 2, 3), progress=0.25)
    assert records.points(job.id, 0, 10) == list(enumerate(points(1, 2, 3), 1))
    assert records.get(job.id).progress == 0.5


def test_a_job_cannot_be_recorded_on_a_deleted_data_set(records, job):
    with pytest.raises(NotFoundError, match="no data set"):
        records.add("m", TASK, job.dataset, None, Receipt())
