"""kill -9 of every kind of process, while jobs run and models and data sets arrive."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest

from manyleaf.model.model import Model
from tests.faults.form import KEY, SEED, errors_in, report, size
from tests.faults.killing import Victim, next_file
from tests.faults.traffic import predictions_of
from tests.faults.workload import RECIPES, Workload, sha256
from tests.jobs.processes import until

pytestmark = pytest.mark.slow

# Each kind of process once, and each kind of moment that a job can lose by.
AIMED = [
    ("job process", "checkpoint"),
    ("HTTP worker", "any"),
    ("job worker", "publishing"),
    ("server", "publishing"),
]
OTHERS = [
    *[(part, "any") for part in ("server", "job worker", "job process", "HTTP worker")] * 2,
    *[(part, "publishing") for part in ("server", "job worker")] * 2,
    *[(part, "upload") for part in ("server", "HTTP worker")],
    ("server", "checkpoint"),
]
ROUNDS, KILLS_A_ROUND = size(short=(1, len(AIMED)), long=(5, 20))
ROWS = [[0.5, -1.0, 2.0], [1.5, 0.25, -0.5]]


class Moments:
    """Each method returns when it is time to kill."""

    def __init__(self, victim, random):
        self._models, self._random = victim.models, random
        self.files_being_published = []

    def any(self):
        time.sleep(self._random.uniform(0, 1.5))

    def checkpoint(self):
        until(lambda: any(self._models.glob("checkpoints/*/*/*.run")))

    def publishing(self):
        # Only a job writes this file, and its transaction comes next.
        self.files_being_published.append(next_file(self._models / "versions", ".rows"))
        time.sleep(self._random.choice([0, self._random.uniform(0, 0.02)]))

    def upload(self):
        next_file(self._models / self._random.choice(["versions", "datasets"]), ".")
        time.sleep(self._random.uniform(0, 0.005))


@pytest.mark.parametrize("round_", range(ROUNDS))
def test_kills_lose_nothing_and_publish_nothing_twice(tmp_path, round_):
    random, began = Random(f"{SEED} {round_}"), time.monotonic()
    plan = AIMED + random.choices(OTHERS, k=KILLS_A_ROUND - len(AIMED))
    settings = {"api_key": KEY, "workers": 2, "checkpoint_seconds": 0.05, "max_job_attempts": 1000}
    with (
        (tmp_path / "log").open("a") as log,
        closing(Victim(tmp_path / "models", log=log, **settings)) as victim,
        ThreadPoolExecutor(1) as thread,
    ):
        victim.start()
        client, moments = Workload(victim, Random(random.random())), Moments(victim, random)
        references = [client.uninterrupted(recipe) for recipe in range(len(RECIPES))]
        working = thread.submit(client.run)
        try:
            for part, moment in plan:
                while not (working.done() or victim.kill(part, getattr(moments, moment))):
                    pass
        finally:
            client.stopping.set()
            working.result()
        until(lambda: not client.unfinished())
        client.look()
        # A start clears away what dead workers left, which would otherwise wait for a day.
        victim.stop()
        victim.start()
        until(lambda: not any(victim.models.glob("checkpoints/*")))

        jobs = check_jobs(victim, client, references)
        check_versions(victim, client)
        check_folder(victim, client)
    assert {entry["message"] for entry in errors_in(tmp_path / "log")} == {
        "a worker was killed, perhaps for want of memory"
    }
    resumed = len(client.resumed)
    assert resumed
    kept = sum(
        (victim.models / "versions" / f"{key}.rows").exists()
        for key in moments.files_being_published
    )
    report(
        f"{len(plan)} kills, round {round_ + 1} of {ROUNDS}",
        processes=dict(Counter(part for part, _ in plan)),
        moments=dict(Counter(moment for _, moment in plan)),
        kills_before_and_after_the_publishing_commit=(
            len(moments.files_being_published) - kept,
            kept,
        ),
        jobs=len(jobs),
        jobs_cut_short=sum(job["attempts"] > 1 for job in jobs),
        jobs_resumed_from_a_checkpoint=resumed,
        versions=len(client.versions),
        data_sets=len(client.datasets),
        promotions=client.promotions,
        answers_lost=victim.lost_answers,
        seconds=round(time.monotonic() - began),
    )


def check_jobs(victim, client, references):
    for key, (_, recipe) in client.accepted.items():
        client.submit(key, recipe)
    jobs = victim.ask("GET", "/jobs?limit=1000").json()
    recipes = dict(client.accepted.values())
    assert sorted(job["id"] for job in jobs) == sorted(job for job, _ in client.accepted.values())
    assert [job["error"] for job in jobs if job["status"] != "succeeded"] == []
    versions = victim.ask("GET", "/models/trained").json()["versions"]
    made = sorted((job["version"], job["id"], references[recipes[job["id"]]]) for job in jobs)
    assert [(own["version"], own["job"], own["sha256"]) for own in versions] == made
    assert made[-1][0] == len(jobs)
    return jobs


def check_versions(victim, client):
    client.look()
    for (name, number), digest in client.versions.items():
        content = victim.ask("GET", f"/models/{name}/versions/{number}/file").content
        assert sha256(content) == digest
        assert name == "trained" or content in client.uploadable
        answer = victim.server.predict(f"{name}@{number}", ROWS).json()
        assert answer["predictions"] == predictions_of(Model.from_bytes(content), ROWS)


def check_folder(victim, client):
    """It holds what the API lists, and the databases."""

    def contents(pattern):
        return Counter(sha256(path.read_bytes()) for path in victim.models.glob(pattern))

    listed = {own["id"]: own["sha256"] for own in victim.ask("GET", "/datasets?limit=1000").json()}
    assert client.datasets.items() <= listed.items()
    assert contents("datasets/*") == Counter(listed.values())
    assert contents("versions/*.manyleaf") == Counter(client.versions.values())
    others = Counter(
        path.suffix if path.parent != victim.models else path.name.partition("-")[0]
        for path in victim.models.rglob("*")
        if path.suffix not in (".manyleaf", ".data")
    )
    assert others.pop(".rows") == len(client.accepted)
    assert others.keys() <= {
        *("checkpoints", "datasets", "results", "versions"),
        *("queue.sqlite3", "registry.sqlite3", "reserve", "server.lock"),
    }
