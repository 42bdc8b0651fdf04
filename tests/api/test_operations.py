"""Overload, slow clients, stopping, logs, a full disk and backups."""

import io
import json
import select
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import httpx
import numpy as np
import pytest

from manyleaf.api.bodies import INLINE_BYTES, LARGE_BODIES_AT_ONCE
from tests.api.serving import SERVE, problem, seed, serving
from tests.jobs.processes import until
from tests.store.samples import ENDLESS, QUICK, TARGETS, table

pytestmark = pytest.mark.slow

BODY = b'{"model": "numbers", "rows": [[1, 2, 3]]}'


def begin_request(server, path="/predict", length=None):
    connection = socket.create_connection((server.base_url.host, server.base_url.port), 60)
    key = (
        f"Authorization: {server.headers['Authorization']}\r\n"
        if "Authorization" in server.headers
        else ""
    )
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{key}"
    connection.sendall(f"{head}Content-Length: {length or len(BODY)}\r\n\r\n".encode())
    return connection


def status_of(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status


def test_overload_gets_503_while_health_checks_pass_and_sigterm_drains(tmp_path, regressor):
    def refusal(content):
        answer = server.post("/predict", content=content)
        return (
            answer.status_code == 503 and answer.headers["Retry-After"] and answer.json()["detail"]
        )

    def fill(stack, places, length):
        """One request too many, so that its refusal shows that the others have their places."""
        begun = [
            stack.enter_context(begin_request(server, length=length)) for _ in range(places + 1)
        ]
        (refused,), _, _ = select.select(begun, [], [], 60)
        assert status_of(refused) == 503

    seed(tmp_path, numbers=[regressor])
    large = BODY + b" " * INLINE_BYTES
    with serving(tmp_path, max_requests=LARGE_BODIES_AT_ONCE + 3, max_waiting=1) as server:
        with ExitStack() as stack:
            fill(stack, LARGE_BODIES_AT_ONCE + 1, len(large))
            assert "MANYLEAF_MAX_WAITING" in refusal(large)
            assert not refusal(BODY)
            fill(stack, 2, len(BODY))
            assert "MANYLEAF_MAX_REQUESTS" in refusal(BODY)
            problem(server.get("/models"), 503)
            assert {server.get(path).status_code for path in ("/readyz", "/metrics")} == {200}
        until(lambda: not refusal(large))

        with begin_request(server) as open_request:
            server.get("/healthz")
            server.process.terminate()
            with pytest.raises(httpx.TransportError):
                until(lambda: not server.get("/healthz"))
            open_request.sendall(BODY)
            assert status_of(open_request) == 200
        assert server.process.wait() == 0


def test_clients_that_stall_or_trickle_are_dropped(strict_server):
    address = strict_server.base_url.host, strict_server.base_url.port
    with (
        socket.create_connection(address, 60) as silent,
        begin_request(strict_server) as stalled,
        begin_request(strict_server, "/datasets", 10_000) as trickling,
    ):
        silent.sendall(b"POST /predict HT")
        trickling.settimeout(0.2)
        while True:
            trickling.sendall(b"x")
            with suppress(TimeoutError):
                assert trickling.recv(12) == b"HTTP/1.1 408"
                break
        assert status_of(stalled) == 408
        with suppress(ConnectionResetError):
            assert silent.recv(1) == b""


def test_a_stream_and_a_slow_download_outlast_the_timeout(tmp_path, regressor):
    seed(tmp_path, numbers=[regressor])
    (tmp_path / "queue.sqlite3").write_text("damaged " * 100)
    with serving(tmp_path, body_timeout_seconds=0.5) as server:
        job = server.endless_job()
        body = io.BytesIO()
        np.save(body, np.zeros((300_000, 3)))
        with (
            server.stream("GET", f"{job}/events") as events,
            begin_request(server, "/predict?model=numbers", len(body.getvalue())) as slow,
            HTTPResponse(slow) as answer,
        ):
            slow.sendall(body.getvalue())
            answer.begin()
            pieces = []
            for _ in range(30):
                pieces.append(answer.read(1 << 15))
                time.sleep(0.1)
            assert len(json.loads(b"".join(pieces) + answer.read())["predictions"]) == 300_000
            server.post(f"{job}/cancel")
            assert b'"status":"cancelled"' in events.read()


def test_logs_are_json_with_request_ids_and_no_data_or_keys(tmp_path):
    spoilt = table()
    spoilt["rows"][5][0] = "secret cell"
    with (
        (tmp_path / "log").open("w") as log,
        serving(
            tmp_path / "models", log=log, api_key="secret-key", parse_timeout_seconds=0.001
        ) as server,
    ):
        job = server.outcome(server.submit("m", {"X-Request-ID": "mine-1"}, **spoilt))
        assert "secret cell" in job["error"]
        refused = server.get(
            "/secret-path?secret", headers={"Authorization": "Bearer secret-guess"}
        )
        odd = server.post("/predict", content=BODY, headers={"X-Request-ID": 'secret"} id'})
        slow = server.post("/predict?model=m", content="secret,b\n1,2\n")
        assert "MANYLEAF_PARSE_TIMEOUT_SECONDS" in problem(slow, 413)["detail"]
    text = (tmp_path / "log").read_text()
    assert "secret" not in text
    events = {}
    for line in map(json.loads, text.splitlines()):
        events.setdefault(line["request_id"], []).append(line.get("status", line["message"]))
    assert sorted(map(str, events["mine-1"])) == ["202", "a job failed", "a job started"]
    assert [events[own.headers["X-Request-ID"]] for own in (refused, odd)] == [[401], [404]]


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("this user cannot mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_fails_the_job_cleanly_and_loses_nothing(small_disk, regressor):
    seed(small_disk, numbers=[regressor])
    with serving(small_disk) as server:
        too_large = server.post("/datasets", content=b"a,b\n" * (5 << 20))
        assert "No space left" in problem(too_large, 503)["detail"]
        for size in (1 << 18, 1 << 12):
            until(
                lambda size=size: (
                    server.post("/datasets", content=b"a,b\n" * size).status_code == 503
                )
            )
        for dataset in server.get("/datasets?limit=1000").json():
            assert server.delete(f"/datasets/{dataset['id']}").status_code == 204
        large_model = QUICK | {
            "n_estimators": 2000,
            "max_depth": 8,
            "min_samples_leaf": 1,
            "learning_rate": 0.01,
        }
        accepted = server.submit("numbers", promote="always", params=large_model, **table(1000))
        until(lambda: server.get(accepted.headers["Location"]).json()["status"] != "queued")
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(32 << 20))
        job = server.outcome(accepted)
        assert (job["status"], job["live_version"]) == ("failed", 1)
        assert "space" in job["error"] or "disk is full" in job["error"]
        assert server.predict("numbers", [[1, 2, 3]]).json()["version"] == 1
        (small_disk / "filler").unlink()
        assert server.outcome(server.submit("numbers"))["version"] == 2
        assert len(list(small_disk.glob("versions/*.manyleaf*"))) == 2


def test_a_backup_of_a_running_server_restores_models_data_and_jobs(tmp_path, regressor):
    def back_up(name):
        command = [SERVE[0], "backup", tmp_path / name, "--models", tmp_path / "live"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    files = seed(tmp_path / "live", numbers=[regressor, regressor])
    with serving(tmp_path / "live") as server:
        dataset = server.upload(json.dumps(table()))
        scored = server.outcome(
            server.post("/score", json={"model": "numbers", "dataset": dataset})
        )
        server.put("/models/numbers/aliases/current", json={"version": 2})
        running = server.submit("endless", params=ENDLESS, **table(20_000)).headers["Location"]
        waiting = server.post(
            "/train", json={"model": "m", "targets": TARGETS, "params": QUICK, "dataset": dataset}
        )
        paths = [
            "/models",
            "/datasets",
            f"/jobs/{scored['id']}/result",
            "/models/numbers/versions/1/file",
        ]
        before = [server.get(path).raise_for_status().content for path in paths]
        assert back_up("copy").returncode == 0
        assert "not empty" in back_up("copy").stderr
        files["numbers@1"].unlink()
        assert files["numbers@1"].name in back_up("partial").stderr

    with serving(tmp_path / "copy") as server:
        assert [server.get(path).content for path in paths] == before
        assert server.post("/models/numbers/aliases/current/rollback").json()["aliases"] == {
            "current": 1
        }
        assert server.post(f"{running}/cancel").json()["status"] == "cancelled"
        assert server.outcome(waiting)["status"] == "succeeded"
