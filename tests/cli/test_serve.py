import os
import subprocess

import httpx
import pytest

from manyleaf.api.settings import Settings
from tests.cli.commands import running


def test_serve_flags_override_the_environment(folder):
    variables = os.environ | {"MANYLEAF_MODELS": "unused", "MANYLEAF_PORT": "0"}
    with running("serve", "--models", "kept", stdout=subprocess.PIPE, env=variables) as process:
        url = process.stdout.readline().split()[-1].decode()
        assert url.startswith("http://127.0.0.1:")
        assert httpx.get(f"{url}/healthz", timeout=30, trust_env=False).status_code == 200
        process.terminate()
        process.wait()
    assert (folder / "kept").is_dir()
    assert not (folder / "unused").exists()


def test_every_setting_but_the_secrets_is_a_flag(manyleaf):
    usage = manyleaf("serve --help").out
    unlisted = {
        name for name in Settings.model_fields if f"--{name.replace('_', '-')} " not in usage
    }
    assert unlisted == {"api_key", "predict_key", "database_url"}


@pytest.mark.parametrize("command", ["serve --port 0", "worker"])
def test_a_database_out_of_reach_is_named_without_its_password(
    manyleaf, monkeypatch, tmp_path, command
):
    monkeypatch.setenv("MANYLEAF_DATABASE_URL", f"postgresql://user:secret@/db?host={tmp_path}")
    error = manyleaf(command, status=1).err
    assert "the database cannot be used now" in error
    assert "secret" not in error


def test_a_worker_needs_a_shared_database(manyleaf):
    assert "set MANYLEAF_DATABASE_URL" in manyleaf("worker", status=1).err
