"""Two replicas and two workers on PostgreSQL and S3, while one thing or another fails."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from tests.api.serving import SERVE, environment, problem, serving
from tests.backends import names_in, needs_servers, new_place
from tests.faults.form import KEY
from tests.faults.traffic import Caller, Line, predictions_of, running
from tests.jobs.processes import children, has_ended, until
from tests.store.samples import QUICK, regressor, table

pytestmark = [needs_servers, pytest.mark.shared]
MODEL, ROWS = regressor(), [[1, 2, 3]]
LONG = {"params": QUICK | {"n_estimators": 4000, "learning_rate": 0.01, "n_jobs": 1}} | table(5000)
SETTINGS = {"api_key": KEY, "checkpoint_seconds": 0.1, "job_lease_seconds": 2}


class Fleet(ExitStack):
    def __init__(self, place):
        super().__init__()
        self.place, self.replicas, self.workers = place, [], []

    def fill(self):
        """Replaces whatever was killed."""
        self.replicas = [own for own in self.replicas if own.process.poll() is None]
        self.workers = [own for own in self.workers if own.poll() is None]
        settings = self.place.settings | SETTINGS
        while len(self.workers) < 2:
            worker = subprocess.Popen([SERVE[0], "worker"], env=environment(**settings))
            self.workers.append(self.enter_context(worker))
            self.callback(worker.kill)
        while len(self.replicas) < 2:
            self.replicas.append(self.enter_context(serving(**settings, concurrent_jobs=0)))

    def under_way(self, name):
        """A job that has a checkpoint, its worker and its process."""
        job = self.replicas[0].submit(name, **LONG).headers["Location"]
        folder = f"checkpoints/{job.rpartition('/')[2]}"
        until(lambda: names_in(self.place.models, folder))
        found = [(own, pid) for own in self.workers for pid in children(own.pid, "jobs.process")]
        # The other worker may hold a spare process, which has yet to start the readers' threads.
        worker, trainer = max(found, key=lambda pair: psutil.Process(pair[1]).num_threads())
        return job, worker, trainer

    def check_succeeds(self, job, undisturbed):
        server = self.replicas[-1]
        until(lambda: server.get(job).json().get("finished_at"))
        done = server.get(job).json()
        assert (done["status"], done["error"]) == ("succeeded", None)
        versions = server.get(f"/models/{done['model']}").json()["versions"]
        assert [own["version"] for own in versions] == [1]
        assert server.predict(done["model"], ROWS).json()["predictions"] == undisturbed
        return done


@pytest.fixture(scope="module")
def started():
    with new_place("shared") as place, Fleet(place) as fleet:
        fleet.fill()
        fleet.replicas[0].publish("steady", MODEL).raise_for_status()
        yield fleet


@pytest.fixture
def fleet(started):
    started.fill()
    return started


@pytest.fixture(scope="module")
def undisturbed(started):
    server = started.replicas[0]
    assert server.outcome(server.submit("undisturbed", **LONG))["attempts"] == 1
    return server.predict("undisturbed", ROWS).json()["predictions"]


@contextmanager
def predicting(replicas):
    def check(status, answer):
        assert status == 200, answer
        assert answer["predictions"] == expected

    expected, body = predictions_of(MODEL, ROWS), f'{{"model": "steady", "rows": {ROWS}}}'
    for own in replicas:
        own.predict("steady", ROWS).raise_for_status()
    callers = [Caller(Line(own), "/predict", body, check, 0.01) for own in replicas]
    with running(callers) as wait:
        yield
        counts = [own.answers for own in callers]
        wait(lambda: all(own.answers > n for own, n in zip(callers, counts, strict=True)))


@contextmanager
def paused(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("victim", ["worker", "trainer", "replica"])
def test_any_one_process_may_be_killed(undisturbed, fleet, victim):
    with predicting(fleet.replicas[victim == "replica" :]):
        job, worker, trainer = fleet.under_way(victim)
        pids = {"worker": worker.pid, "trainer": trainer, "replica": fleet.replicas[0].process.pid}
        os.kill(pids[victim], signal.SIGKILL)
        done = fleet.check_succeeds(job, undisturbed)
    was_resumed = done["attempts"] == 2 and done["training"]["restored_rounds"] > 0
    assert was_resumed == (victim != "replica")


def test_a_paused_worker_that_comes_back_publishes_nothing(undisturbed, fleet):
    job, worker, trainer = fleet.under_way("paused")
    # Its job's process goes on, and has a finished model to hand over.
    with paused(worker.pid):
        assert fleet.check_succeeds(job, undisturbed)["attempts"] == 2
    until(lambda: has_ended(trainer))
    worker.terminate()
    assert worker.wait() == 0
    fleet.check_succeeds(job, undisturbed)


def test_the_database_may_stop_for_half_a_minute(undisturbed, fleet):
    control, server = os.environ["TEST_PG_CTL"], fleet.replicas[0]
    with predicting(fleet.replicas):
        job, *_ = fleet.under_way("outage")
        subprocess.run([control, "stop", "--mode", "immediate"], check=True)
        try:
            refusal = problem(server.submit("refused"), 503)["detail"]
            time.sleep(30)
            assert server.get("/readyz").status_code == 200
            assert server.samples()["manyleaf_database_up",] == 0
        finally:
            subprocess.run([control, "start"], check=True)
        assert "127.0.0.1" not in refusal
        assert fleet.check_succeeds(job, undisturbed)["attempts"] == 1


def test_the_store_may_hang(undisturbed, fleet):
    with predicting(fleet.replicas):
        job, *_ = fleet.under_way("hung")
        with paused(int(os.environ["TEST_STORE_PID"])):
            time.sleep(5)
        assert fleet.check_succeeds(job, undisturbed)["attempts"] == 1


def test_replicas_share_data_sets_and_promotions(fleet):
    first, second = fleet.replicas
    dataset = first.upload(b"a,b,c\n1,2,3\n")
    first.publish("moving", MODEL)
    second.publish("moving", regressor(shift=9), promote="always")
    until(lambda: first.predict("moving", ROWS).json()["version"] == 2)
    assert second.get(f"/datasets/{dataset}").json() == first.get(f"/datasets/{dataset}").json()
