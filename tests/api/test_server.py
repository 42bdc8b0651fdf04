import signal
import socket

import pytest

from manyleaf.api.server import serve
from manyleaf.api.settings import Settings
from manyleaf.errors import ManyleafError
from tests.api.serving import serving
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


def test_a_port_in_use_is_reported(server, tmp_path):
    with pytest.raises(ManyleafError, match="MANYLEAF_PORT"):
        serve(Settings(port=server.base_url.port, models=tmp_path))


def test_a_second_server_on_one_folder_is_refused(server):
    with pytest.raises(ManyleafError, match="another manyleaf server"):
        serve(Settings(port=0, models=server.models))
    assert server.predict("numbers", [[1, 2, 3]]).status_code == 200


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
