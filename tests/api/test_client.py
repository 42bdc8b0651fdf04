import datetime
import io
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pytest

from manyleaf import Client, InputError, load
from manyleaf.client import JobError, ServiceError, connection
from tests import problems
from tests.store.samples import ENDLESS, QUICK

TARGETS = ["ices", "coats"]


@pytest.fixture
def client(server):
    with Client(str(server.base_url)) as client:
        yield client


def test_train_wait_predict_explain_promote_and_roll_back(server, client, tmp_path, capsys):
    table, before = problems.shop(), server.get("/datasets").json()
    table.write_csv(path := tmp_path / "shop.csv")
    first = client.train("by.client", table.to_pandas()[::-1], TARGETS, QUICK)
    assert "100%" in capsys.readouterr().err
    second = client.wait(
        client.train("by.client", path, like="by.client", wait=False), progress=False
    )
    assert (first.version, second.version, second.live_version) == (1, 2, 1)
    assert server.get("/datasets").json() == before

    model = client.download("by.client")
    expected = model.predict(table)
    for rows in (table, table.to_pandas(), table.to_arrow(), table.to_dicts(), path):
        np.testing.assert_array_equal(client.predict("by.client", rows), expected)
    frame = client.predict_frame("by.client", table, keep=["town"])
    assert (frame.columns, frame["ices"].to_list()) == (["town", *TARGETS], expected[:, 0].tolist())
    assert client.explain("by.client", table[:3], 2, ["coats"]) == model.explain(
        table[:3], 2, ["coats"]
    )
    values = {"day": datetime.date(2024, 1, 6)}
    for rows in (table[:2], table[:2].to_dicts()):
        assert client.what_if("by.client", rows, values) == model.what_if(table[:2], values)
    assert client.drift("by.client").status == "stable"
    client.score("by.client", table.to_dicts(), scored := io.BytesIO(), "parquet")
    np.testing.assert_array_equal(pl.read_parquet(scored.getvalue()), expected)

    assert client.promote("by.client", 2) == client.models()["by.client"] == {"current": 2}
    assert client.rollback("by.client") == {"current": 1}
    assert client.publish("by.client", model, promote=True).live_version == 3
    assert client.describe("by.client")["outputs"] == TARGETS


def test_arrays_and_lists_keep_their_infinities_and_gaps(client, regressor):
    X = np.array([[np.inf, 1, 2], [np.nan, -np.inf, 0]])
    for rows in (X, X.tolist(), X.astype(object), list(X)):
        np.testing.assert_array_equal(client.predict("numbers", rows), regressor.predict(X))


def test_errors_carry_the_services_words(client):
    with pytest.raises(ServiceError, match='column "b"') as refused:
        client.predict("numbers", [[1, "x", 3]])
    assert (refused.value.status, refused.value.problem["row"]) == (422, 1)
    with pytest.raises(ServiceError, match="cannot be a model name"):
        client.describe("..")
    with pytest.raises(InputError, match="give a frame"):
        client.predict("numbers", object())
    job = client.train("unending", problems.shop(5000), TARGETS, ENDLESS, wait=False)
    with pytest.raises(TimeoutError):
        client.wait(job, 0, progress=False)
    with pytest.raises(JobError, match="was cancelled"):
        client.wait(client.cancel(job))


@contextmanager
def failing(status):
    """A server that hangs up on each request, or answers with this status. Gives the requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(
                (
                    self.headers["Idempotency-Key"],
                    self.rfile.read(int(self.headers["Content-Length"])),
                )
            )
            if status:
                self.send_response_only(status)
                self.send_header("Retry-After", "7")
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            with Client(f"127.0.0.1:{mock.server_port}", retries=2) as client:
                yield client, seen
        finally:
            mock.shutdown()


@pytest.mark.parametrize(("status", "pauses"), [(None, [0.2, 0.4]), (503, [7, 14]), (500, [])])
def test_only_what_is_safe_to_repeat_is_retried(monkeypatch, tmp_path, status, pauses):
    (path := tmp_path / "rows.csv").write_text("a\n1\n")
    for call, is_safe in (
        (lambda client: client.predict("m", path), True),
        (lambda client: client.train("m", None, ["y"], dataset="d"), True),
        (lambda client: client.rollback("m"), False),
        (lambda client: client.upload(path), False),
    ):
        monkeypatch.setattr(connection.time, "sleep", (slept := []).append)
        with failing(status) as (client, seen), pytest.raises(ServiceError):
            call(client)
        assert slept == pauses * is_safe
        assert seen == seen[:1] * (1 + len(slept))


def test_a_request_that_never_left_is_always_retried(monkeypatch):
    monkeypatch.setattr(connection.time, "sleep", (slept := []).append)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with (
            Client(f"127.0.0.1:{closed.getsockname()[1]}") as client,
            pytest.raises(ServiceError, match="did not answer"),
        ):
            client.rollback("m")
    assert len(slept) == 3


def test_the_command_line_reaches_a_service(server, tmp_path):
    def run(line, *, is_remote=True):
        command = [
            sys.executable,
            "-m",
            "manyleaf.cli",
            *line.split(),
            *["--url", str(server.base_url)] * is_remote,
        ]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    problems.shop(100).write_csv(tmp_path / "shop.csv", separator=";")
    out = run("train shop.csv --targets ices,coats --model cli --out m.manyleaf --ignore open")
    assert "Published: cli@1" in out
    assert load(tmp_path / "m.manyleaf").schema.feature_names == ("heat", "town", "day")
    assert run("predict cli shop.csv --keep town") == run(
        "predict m.manyleaf shop.csv --keep town", is_remote=False
    )
    assert run("promote cli 1 --alias blessed") == "cli: blessed is 1, current is 1\n"
    assert "cli: blessed" in run("models")
    run("export cli@blessed --out again.manyleaf")
    assert (tmp_path / "again.manyleaf").read_bytes() == (tmp_path / "m.manyleaf").read_bytes()
