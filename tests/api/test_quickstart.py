import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.api.serving import serving
from tests.jobs.processes import children, has_ended

QUICKSTART = [sys.executable, str(Path(__file__).parents[2] / "examples" / "quickstart.py")]


def suggested_curl(server):
    return shlex.split(next(line for line in server.process.stdout if line.startswith("  curl")))


def stop(server, how):
    (service,) = children(server.process.pid, "manyleaf serve")
    server.process.send_signal(how)
    assert server.process.wait() == 0
    assert has_ended(service)


def test_the_demo_is_trained_once_and_the_suggested_curl_gets_an_answer(tmp_path):
    with serving(tmp_path, QUICKSTART, api_key="test-key") as server:
        words = suggested_curl(server)
        assert words[1:3] == ["-H", "Authorization: Bearer $MANYLEAF_API_KEY"]
        answer = server.post(words[3], json=json.loads(words[-1])).json()
        assert answer["outputs"] == ["ice_creams", "coffees", "umbrellas"]
        # What the example's formulas give for a hot, dry weekend day.
        assert answer["predictions"][0] == pytest.approx([208, 104, 0], abs=15)
        stop(server, signal.SIGINT)

    with serving(tmp_path, QUICKSTART) as server:
        assert suggested_curl(server)[1].endswith("/predict")
        assert len(server.get("/jobs").json()) == 1
        stop(server, signal.SIGTERM)
