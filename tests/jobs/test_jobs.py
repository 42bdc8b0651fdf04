"""Jobs on a real server."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.api.serving import problem, serving
from tests.backends import BACKENDS, names_in, new_place
from tests.jobs.processes import children, has_ended, until
from tests.store.samples import ENDLESS, QUICK, TARGETS, regressor, table


@pytest.fixture(scope="module", params=BACKENDS)
def server(request, tmp_path_factory):
    settings = {"max_queued_jobs": 2, "max_job_attempts": 2, "checkpoint_seconds": 0.05}
    with (
        new_place(request.param, tmp_path_factory.mktemp("jobs")) as place,
        serving(**place.settings, training_niceness=1, **settings) as server,
    ):
        yield server


def events(response):
    event = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def test_jobs_wait_in_a_bounded_queue_and_cancel_ends_the_process(server):
    running = server.endless_job()
    trainer = server.child("jobs.process")
    assert psutil.Process(trainer).nice() == min(os.nice(0) + 1, 19)
    keyed = {"Idempotency-Key": "third"}
    second, third = server.submit("waits"), server.submit("waits", keyed)
    for full in (server.submit("waits"), server.submit("waits", {"Idempotency-Key": "fourth"})):
        assert "MANYLEAF_MAX_QUEUED_JOBS" in problem(full, 429)["detail"]
        assert int(full.headers["Retry-After"]) > 0
    assert server.submit("waits", keyed).json() == third.json()
    assert "cancel it first" in problem(server.delete(running), 409)["detail"]

    for job in (second.headers["Location"], running):
        assert server.post(f"{job}/cancel").json()["status"] == "cancelled"
    done = server.outcome(third)
    assert has_ended(trainer)
    assert (done["status"], done["version"]) == ("succeeded", 1)
    assert server.outcome(second)["started_at"] is None
    assert server.post(f"/jobs/{done['id']}/cancel").json() == done
    until(lambda: not names_in(server.models, "datasets") + names_in(server.models, "checkpoints"))


def test_a_model_that_is_deleted_while_it_trains_stays_gone(server):
    server.publish("gone", regressor())
    running = server.submit("gone", params=ENDLESS, promote="if_better", **table(20_000))
    until(lambda: server.get(running.headers["Location"]).json()["training"])
    queued = server.submit("gone")
    server.publish("gone", regressor(), promote="always")
    # The running job must still compare its model with this version.
    assert "is needed by job" in problem(server.delete("/models/gone/versions/1"), 409)["detail"]
    assert server.delete("/models/gone?force=true").status_code == 204
    assert [server.outcome(job)["status"] for job in (running, queued)] == ["cancelled"] * 2
    until(lambda: not names_in(server.models, "checkpoints"))
    problem(server.get("/models/gone"), 404)


def test_requests_with_one_idempotency_key_make_one_job(server):
    key = {"Idempotency-Key": "once"}
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: server.submit("once", key), range(6)))
    assert len({answer.headers["Location"] for answer in answers}) == 1
    for other in ({"params": {}}, table(shift=1)):
        assert "another request" in problem(server.submit("once", key, **other), 422)["detail"]
    assert server.outcome(answers[0]) == server.submit("once", key).json()


def test_jobs_are_listed_by_filter_and_page(server):
    made = []
    for _ in range(5):
        job = server.submit("paged", params=ENDLESS).headers["Location"]
        made.append(server.post(f"{job}/cancel").json()["id"])
    pages = [server.get("/jobs?model=paged&status=cancelled&status=failed&limit=2")]
    while "next" in pages[-1].links:
        pages.append(server.get(pages[-1].links["next"]["url"]))
    assert [[job["id"] for job in page.json()] for page in pages] == [
        made[:2:-1],
        made[2:0:-1],
        made[:1],
    ]
    assert server.get("/jobs?model=paged&kind=score").json() == []
    assert problem(server.get("/jobs?state=failed"), 422)["field"] == "state"


def test_events_carry_progress_and_each_outputs_curve(server):
    params = QUICK | {"n_estimators": 40, "early_stopping": True}
    job = server.submit("followed", params=params).headers["Location"]
    with server.stream("GET", f"{job}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        seen = list(events(response))
    states = [event["data"]["status"] for event in seen if event["event"] == "job"]
    assert states[0] in ("queued", "running")
    assert seen[-1]["data"] == server.get(job).json()
    points = [event for event in seen if event["event"] == "curve"]
    assert [point["data"]["round"] for point in points[:20]] == list(range(1, 21))
    for side in ("training", "validation"):
        first, last = points[0]["data"][side], points[-1]["data"][side]
        assert all(last[name] < first[name] for name in TARGETS)

    with server.stream("GET", f"{job}/events", headers={"Last-Event-ID": points[-2]["id"]}) as rest:
        assert list(events(rest)) == [points[-1], seen[-1]]
    problem(server.get("/jobs/absent/events"), 404)


def test_a_killed_job_resumes_and_one_that_keeps_dying_fails_with_the_reason(server):
    job = server.endless_job("dying")
    until(lambda: any(name.endswith(".run") for name in names_in(server.models, "checkpoints")))
    os.kill(server.child("jobs.process"), signal.SIGKILL)
    until(lambda: server.get(job).json()["training"]["restored_rounds"])
    assert server.get(job).json()["attempts"] == 2
    os.kill(server.child("jobs.process"), signal.SIGKILL)
    error = until(lambda: server.get(job).json()["error"])
    assert error.startswith("it was cut short 2 times; the last time, its process was killed")
    problem(server.get("/models/dying"), 404)


@pytest.mark.slow
def test_sigterm_ends_streams_and_requeues_running_jobs_at_no_cost(place):
    with serving(**place.settings, concurrent_jobs=2) as server:
        jobs = [server.endless_job(), server.endless_job()]
        family = children(server.process.pid, "manyleaf")
        with server.stream("GET", f"{jobs[0]}/events") as response:
            stream = events(response)
            next(stream)
            server.process.terminate()
            list(stream)
        assert server.process.wait() == 0
        assert all(map(has_ended, family))
    if not place.database_url:
        (place.models / "queue.sqlite3").unlink()
    with serving(**place.settings, max_job_seconds=0.001) as server:
        for job in jobs:
            assert "MANYLEAF_MAX_JOB_SECONDS" in until(
                lambda job=job: server.get(job).json()["error"]
            )
            assert (server.get(job).json()["attempts"], server.get(job).json()["interruption"]) == (
                1,
                None,
            )


def test_a_job_over_its_memory_fails_and_is_later_forgotten(place):
    with serving(
        **place.settings, max_job_memory_bytes=1 << 20, keep_jobs_days=1 / 86_400
    ) as server:
        accepted = server.submit("hungry")
        assert "MANYLEAF_MAX_JOB_MEMORY_BYTES" in server.outcome(accepted)["error"]
        until(lambda: server.get(accepted.headers["Location"]).status_code == 404)
        assert server.samples()["manyleaf_finished_jobs_total", "failed"] == 1
