"""The server's memory under many predictions and many loads."""

import json
import socket
import time
from itertools import cycle, islice
from random import Random

import pytest

from tests.api.serving import seed, serving
from tests.faults.form import KEY, MIB, SEED, errors_in, report, size
from tests.faults.weighing import in_mib, private_bytes, wide_model
from tests.store.samples import FEATURES, classifier, regressor

pytestmark = pytest.mark.slow

PREDICTIONS = size(short=20_000, long=1_000_000)
LOADS = size(short=100, long=1000)
READINGS = 10
PIPELINED = 100
ROWS = [[0.5, -1.0, 2.0]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    cold = [wide_model(50, 20, number) for number in range(4)]
    seed(folder / "models", numbers=[regressor()], kinds=[classifier()], cold=cold)
    with (
        (folder / "log").open("w") as log,
        serving(folder / "models", log=log, api_key=KEY, model_cache_bytes=1) as server,
    ):
        yield server
    assert errors_in(folder / "log") == []


def predict_many(server, count, random):
    """Requests of one row, each with its own values and id, PIPELINED at a time."""

    def request():
        values = [round(random.gauss(), 6) for _ in FEATURES]
        row = random.choice([values, dict(zip(FEATURES, values, strict=True))])
        body = json.dumps({"model": random.choice(["numbers", "kinds@1"]), "rows": [row]})
        return (
            f"POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
            f"X-Request-ID: {random.getrandbits(64)}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )

    with socket.create_connection((server.base_url.host, server.base_url.port), 120) as connection:
        for _ in range(count // PIPELINED):
            connection.sendall("".join(request() for _ in range(PIPELINED)).encode())
            answers = b""
            while answers.count(b"HTTP/1.1 ") < PIPELINED or not answers.endswith(b"}"):
                answers += (piece := connection.recv(MIB))
                assert piece
            assert answers.count(b"HTTP/1.1 200 ") == PIPELINED


def test_memory_is_flat_over_many_predictions(server):
    def rows_counted():
        samples = server.samples()
        return sum(samples["manyleaf_predicted_rows_total", name] for name in ("numbers", "kinds"))

    random, pid = Random(SEED), server.process.pid
    predict_many(server, 2000, random)
    before, began, readings = rows_counted(), time.monotonic(), [private_bytes(pid)]
    for _ in range(READINGS):
        predict_many(server, PREDICTIONS // READINGS, random)
        readings.append(private_bytes(pid))
    seconds = round(time.monotonic() - began)
    report(f"{PREDICTIONS:,} predictions", MiB=in_mib(readings), seconds=seconds)
    assert rows_counted() - before == PREDICTIONS
    assert max(readings) - readings[0] < MIB


def test_memory_is_flat_over_many_loads(server):
    def load(count):
        for number in islice(numbers, count):
            assert server.predict(f"cold@{number}", ROWS).json()["version"] == number

    # Version 1 has an alias, and stays. Each of the others pushes out the one before.
    numbers, pid = cycle([2, 3, 4]), server.process.pid
    load(30)
    before, readings = server.samples()["manyleaf_model_loads_total",], [private_bytes(pid)]
    for _ in range(READINGS):
        load(LOADS // READINGS)
        readings.append(private_bytes(pid))
    one = server.get("/models/cold/versions/2").json()["bytes"]
    report(f"{LOADS:,} loads of {one / MIB:.1f} MiB", MiB=in_mib(readings))
    assert server.samples()["manyleaf_model_loads_total",] - before == LOADS
    # The allocator takes a few megabytes in one step, when a new thread first loads a model.
    assert max(readings) - readings[0] < 10 * one + 4 * MIB
