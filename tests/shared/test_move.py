"""From the embedded repository to the shared one, and back through a backup."""

import subprocess

import pytest

from tests.api.serving import SERVE, environment, serving
from tests.backends import needs_servers, new_place
from tests.store.samples import regressor

pytestmark = [needs_servers, pytest.mark.shared]


def state_of(server):
    def stored(fields):
        return {name: value for name, value in fields.items() if name != "loaded"}

    paths = "/models/m", "/jobs", "/datasets"
    files = [server.get(f"/models/m/versions/{number}/file").content for number in (1, 2)]
    return [server.get(path).raise_for_status().json(object_hook=stored) for path in paths], files


def test_everything_moves_once(tmp_path):
    def manyleaf(*words):
        variables = environment(**place.settings)
        return subprocess.run([SERVE[0], *words], env=variables, capture_output=True, text=True)

    with new_place("shared") as place:
        with serving(tmp_path / "old") as server:
            server.outcome(server.submit("m"))
            server.publish("m", regressor(shift=3), promote="always")
            server.upload(b"a,b\n1,2\n")
            before = state_of(server)
            assert "another manyleaf server" in manyleaf("move", tmp_path / "old").stderr
        assert manyleaf("move", tmp_path / "old").returncode == 0
        assert "in use already" in manyleaf("move", tmp_path / "old").stderr
        with serving(**place.settings) as server:
            assert state_of(server) == before
            assert server.outcome(server.submit("m"))["version"] == 3
            assert manyleaf("backup", tmp_path / "copy").returncode == 0
            before = state_of(server)
    with serving(tmp_path / "copy") as server:
        assert state_of(server) == before
