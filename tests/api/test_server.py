import http.client
import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from manyleaf.api.server import serve
from manyleaf.api.settings import Settings
from manyleaf.errors import ManyleafError
from tests.api.serving import SERVE, environment, serving
from tests.jobs.processes import has_ended, until
from tests.store.samples import ENDLESS, table


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
@pytest.mark.parametrize("key", ["", "  "])
def test_listening_beyond_loopback_needs_a_key(tmp_path, monkeypatch, host, key):
    monkeypatch.setenv("MANYLEAF_API_KEY", key)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(ManyleafError, match="export MANYLEAF_API_KEY="):
        serve(Settings(host=host, models=tmp_path))


def test_the_default_address_is_loopback(monkeypatch):
    monkeypatch.setenv("MANYLEAF_HOST", "")
    assert Settings().host == "127.0.0.1"


@pytest.mark.parametrize("service", ["MANYLEAF", "MANYLEAF_WORKER", "MANYLEAF_MODELS"])
def test_the_variables_that_kubernetes_sets_for_a_service_change_no_setting(monkeypatch, service):
    before, link = Settings(), "tcp://10.0.0.1:80"
    for name, value in {
        "SERVICE_HOST": "10.0.0.1",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": link,
        "PORT_80_TCP": link,
        "PORT_80_TCP_PROTO": "tcp",
        "PORT_80_TCP_PORT": "80",
        "PORT_80_TCP_ADDR": "10.0.0.1",
    }.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    assert Settings() == before


@pytest.mark.parametrize(
    ("port", "expected"), [("tcp://10.0.0.1:80", 8000), ("", 8000), ("90", 90)]
)
def test_the_images_health_check_asks_where_the_server_listens(server, monkeypatch, port, expected):
    def connect(*address):
        assert address == (Settings().host, Settings().port) == ("127.0.0.1", expected)
        return connection

    dockerfile = (Path(__file__).parents[2] / "Dockerfile").read_text()
    script = json.loads(re.search(r"HEALTHCHECK.*?CMD (\[.*?\])$", dockerfile, re.S | re.M)[1])[-1]
    connection = http.client.HTTPConnection("127.0.0.1", server.base_url.port)
    monkeypatch.setattr(http.client, "HTTPConnection", connect)
    monkeypatch.setenv("MANYLEAF_PORT", port)
    with pytest.raises(SystemExit) as ended:
        exec(script, {})
    connection.close()
    assert not ended.value.code


def test_sigterm_just_after_the_announcement_is_an_orderly_stop(tmp_path):
    with subprocess.Popen(SERVE, env=environment(tmp_path), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 0


def test_a_port_in_use_is_reported(server, tmp_path):
    with pytest.raises(ManyleafError, match="MANYLEAF_PORT"):
        serve(Settings(port=server.base_url.port, models=tmp_path))


def test_a_second_server_on_one_folder_is_refused(server):
    with pytest.raises(ManyleafError, match="another manyleaf server"):
        serve(Settings(port=0, models=server.models))
    assert server.predict("numbers", [[1, 2, 3]]).status_code == 200


@pytest.mark.slow
def test_after_a_crash_models_are_served_and_jobs_run_again(tmp_path):
    with serving(tmp_path) as server:
        server.outcome(server.submit("kept"))
        answer = server.predict("kept", [[1, 2, 3]]).json()
        job = server.submit("slow", params=ENDLESS, **table(20_000)).headers["Location"]
        waiting = server.submit("waiting")
        until(lambda: server.get(job).json()["training"])
        trainer = server.child("jobs.process")
        server.process.kill()
        until(lambda: has_ended(trainer))

    with serving(tmp_path) as server:
        assert server.samples()["manyleaf_loaded_models",] == 1
        assert server.predict("kept", [[1, 2, 3]]).json() == answer
        until(lambda: server.get(job).json()["attempts"] == 2)
        server.post(f"{job}/cancel")
        assert server.outcome(waiting)["status"] == "succeeded"
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
