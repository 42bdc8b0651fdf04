"""The service removes only what it made."""

import os
import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from urllib.parse import unquote

import pytest

from manyleaf.jobs.cleanup import Cleanup
from manyleaf.jobs.records import JobRecords, Receipt
from manyleaf.jobs.tasks import TrainTask
from manyleaf.store.datasets import Datasets
from manyleaf.store.files import Blob, new_key
from manyleaf.store.repository import Repository
from manyleaf.tables.options import DataOptions
from tests.api.serving import serving
from tests.backends import names_in, needs_servers, new_place
from tests.store.stub_store import stub_store

TASK = TrainTask(targets=["y"], options=DataOptions(), params={})
MONTH = timedelta(days=30)


def job_with_checkpoint(repository):
    upload = Datasets(repository).begin()
    job = JobRecords(repository.database).add("m", TASK, upload.id, None, Receipt())
    Datasets(repository).close(upload)
    repository.checkpoints.within(f"{job.id}/0")[job.id].write(b"run")
    return job.id


def test_only_the_checkpoints_of_this_databases_ended_jobs_are_removed(repository, place):
    ended, deleted, running = (job_with_checkpoint(repository) for _ in range(3))
    foreign = [
        "checkpoints/run1/epoch9.pt",
        f"checkpoints/{new_key()}/artifacts/model.pkl",
        f"checkpoints/{new_key()}/0/{new_key() * 2}.run",  # Another service's, on the same prefix.
        f"checkpoints/{ended}/notes.txt",
    ]
    for name in foreign:
        Blob(repository.root, name).write(b"theirs")
    for job_id in (ended, deleted):
        JobRecords(repository.database).finish(job_id, "cancelled")
    Cleanup(repository).delete(deleted)
    Cleanup(repository).regularly(MONTH)
    kept = [f"{running}.run", *(name.rpartition("/")[2] for name in foreign)]
    assert names_in(place.models, "checkpoints") == sorted(kept)


@needs_servers
@pytest.mark.shared
def test_a_bucket_is_listed_only_under_a_jobs_name_and_once_for_each(monkeypatch):
    upstream = os.environ["AWS_ENDPOINT"].removeprefix("http://")
    with (
        stub_store(monkeypatch, upstream) as store,
        new_place("shared") as place,
        closing(Repository(place.models, place.settings["database_url"])) as repository,
    ):
        job_id, cleanup = job_with_checkpoint(repository), Cleanup(repository)
        JobRecords(repository.database).finish(job_id, "cancelled")
        for _ in range(2):
            cleanup.regularly(MONTH)
        at_start, swept = (unquote(path) for path, _ in store.requests if "list-type" in path)
        assert re.search("checkpoints/[0-9a-f]{32}/", at_start)
        assert f"checkpoints/{job_id}/" in swept
        assert names_in(place.models, "checkpoints") == []


def test_the_drafts_of_dead_processes_are_removed(tmp_path):
    with closing(Repository(tmp_path)) as repository:
        job_id = job_with_checkpoint(repository)
        Datasets(repository).begin().draft.stream.close()
        repository.checkpoints.within(f"{job_id}/0")["key"].draft().stream.close()
        repository.results[job_id].draft().stream.close()
        repository.results[job_id].write(b"whole")
        JobRecords(repository.database).finish(job_id, "succeeded")
        Cleanup(repository).at_start()
        Cleanup(repository).after(job_id)
    assert [path.name for path in tmp_path.glob("*/*")] == [f"{job_id}.result"]


def test_a_server_leaves_the_other_files_in_its_folder_as_they_are(tmp_path):
    models, elsewhere = tmp_path / "models", tmp_path / "elsewhere"
    names = [
        "checkpoints/run1/epoch9.pt",
        "checkpoints/download.part",
        "datasets/sales.csv.part",
        f"datasets/{new_key()}.data.7.part",
        "results/folder.part/scores.csv",
        f"versions/{new_key()}.manyleaf",
        "reserve",
        "queue.sqlite3",
        "server.lock",
    ]
    paths = [*(models / name for name in names), elsewhere / "0" / "linked.run"]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("theirs")
    (models / "checkpoints" / new_key()).symlink_to(elsewhere)
    with serving(models) as server:
        assert server.outcome(server.submit("m"))["status"] == "succeeded"
    assert [path.read_text() for path in paths] == ["theirs"] * len(paths)


@pytest.mark.parametrize("damage", [b"", b"\xff" * 4096], ids=["sound", "damaged"])
def test_the_queue_takes_no_other_programs_database(tmp_path, damage):
    from manyleaf.jobs.queue import open_queue

    with closing(sqlite3.connect(path := tmp_path / "queue.sqlite3")) as connection:
        connection.execute("CREATE TABLE mail (body)")
    path.write_bytes(before := path.read_bytes()[: 4096 if damage else None] + damage)
    open_queue(tmp_path).dispose()
    assert path.read_bytes() == before
