"""What one row costs the server, by the kernel's counts."""

import json
import socket
import sys
from http.client import HTTPResponse

import psutil
import pytest

from tests.api.serving import seed, serving
from tests.jobs.processes import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's counters")

ROW = [0.5, 1.5, 2.5]
BODY = json.dumps({"model": "numbers", "rows": [ROW]})
REQUEST = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}"


@pytest.fixture
def fresh_server(tmp_path, regressor):
    seed(tmp_path, numbers=[regressor])
    with serving(tmp_path) as server:
        yield server


def switches_of_other_threads(process):
    """Waits for them to sleep. Each thread's count rises whenever it has run."""

    def others():
        return [psutil.Process(t.id) for t in process.threads() if t.id != process.pid]

    def asleep():
        try:
            return all(thread.status() == psutil.STATUS_SLEEPING for thread in others())
        except psutil.NoSuchProcess:
            return False

    until(asleep)
    return {thread.pid: thread.num_ctx_switches() for thread in others()}


def a_row_wakes_no_thread_and_reads_no_file(server, regressor):
    process = psutil.Process(server.process.pid)
    with socket.create_connection((server.base_url.host, server.base_url.port)) as connection:
        switches, read = switches_of_other_threads(process), process.io_counters().read_chars
        connection.sendall(REQUEST.encode())
        with HTTPResponse(connection) as response:
            response.begin()
            assert json.load(response)["predictions"] == regressor.predict([ROW]).tolist()
        # This counts sockets and cached files alike, so the request must be all of it.
        has_read = process.io_counters().read_chars - read > len(REQUEST)
        return switches_of_other_threads(process) == switches and not has_read


def assert_a_row_wakes_no_thread_and_reads_no_file(server, regressor):
    until(lambda: server.samples()["manyleaf_job_worker_up",])
    # The thread that follows the registry wakes by the clock, and may spoil a try.
    assert any(a_row_wakes_no_thread_and_reads_no_file(server, regressor) for _ in range(3))


def test_the_first_row_after_start_wakes_no_thread_and_reads_no_file(fresh_server, regressor):
    assert_a_row_wakes_no_thread_and_reads_no_file(fresh_server, regressor)


def test_a_row_during_a_job_wakes_no_thread_and_reads_no_file(fresh_server, regressor):
    endless = {"n_estimators": 100_000, "early_stopping": False, "preset": "plain"}
    job = fresh_server.submit("other", params=endless).headers["Location"]
    until(lambda: fresh_server.get(job).json()["training"])
    assert fresh_server.get(job).json()["status"] == "running"
    assert_a_row_wakes_no_thread_and_reads_no_file(fresh_server, regressor)


def test_starting_and_answering_json_load_no_heavy_library(fresh_server):
    assert fresh_server.predict("numbers", [dict(zip("abc", ROW, strict=True))]).status_code == 200
    libraries = " ".join(m.path for m in psutil.Process(fresh_server.process.pid).memory_maps())
    assert "numpy" in libraries
    assert not [
        name
        for name in ("polars", "sklearn", "scipy")
        if f"/{name}/" in libraries or f"_{name}_" in libraries
    ]
