"""Starts manyleaf and the servers that it is compared with, on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

# manyleaf runs with a key. Every server is sent it, so that all get the same bytes.
KEY = secrets.token_hex(32)
AUTHORIZATION = {"Authorization": f"Bearer {KEY}"}
_HOST = "127.0.0.1"
_START_SECONDS = 60


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    pid: int
    seconds_to_ready: float

    def url(self, path: str) -> str:
        return str(self.client.base_url.join(path))


def manyleaf(models: Path, core: int | None = None, *flags: str) -> AbstractContextManager[Server]:
    port = _free_port()
    command = [sys.executable, "-m", "manyleaf.cli", "serve", "--port", port, "--models", models]
    return _running([*command, *flags], port, "/readyz", core)


def await_job_worker(server: Server) -> None:
    while "manyleaf_job_worker_up 1" not in server.client.get("/metrics").text:
        time.sleep(0.1)


def finished_job(server: Server, **request: Any) -> None:
    """Posts to /train, and returns once the model is served."""
    path = server.client.post("/train", **request).raise_for_status().headers["Location"]
    with server.client.stream("GET", f"{path}/events") as events:
        events.read()
    if error := server.client.get(path).json()["error"]:
        raise SystemExit(f"the job failed: {error}")


def app(name: str, file: Path, core: int | None) -> AbstractContextManager[Server]:
    port = _free_port()
    return _running(
        [sys.executable, "-m", "benchmarks.apps", name, file, port], port, "/docs", core
    )


def mlserver(program: Path, model: Path, folder: Path, core: int) -> AbstractContextManager[Server]:
    """Serves `model` under the name "bench". Its settings go in `folder`."""
    port, described = _free_port(), folder / "bench" / "model-settings.json"
    described.parent.mkdir(parents=True)
    runtime = {"implementation": "mlserver_xgboost.XGBoostModel", "parameters": {"uri": str(model)}}
    described.write_text(json.dumps({"name": "bench"} | runtime))
    settings = {
        "host": _HOST,
        "http_port": port,
        "grpc_port": _free_port(),
        # In its own process, with no access log, compression or metrics.
        "parallel_workers": 0,
        "debug": False,
        "logging_settings": {"version": 1},
        "gzip_enabled": False,
        "metrics_endpoint": None,
        "metrics_dir": str(folder / ".metrics"),
        "environments_dir": str(folder / ".envs"),
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    return _running([program, "start", folder], port, "/v2/models/bench/ready", core)


def environment() -> dict[str, str]:
    # The caller's own settings, such as a key, are not meant for these programs.
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MANYLEAF_", "MLSERVER_")) or name == "MANYLEAF_KERNELS"
    }
    variables["MANYLEAF_API_KEY"] = KEY
    # An installed program has its bytecode, and starts much later without it.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    return variables


@contextmanager
def _running(
    command: Sequence[object], port: int, ready: str, core: int | None
) -> Iterator[Server]:
    pinning = [] if core is None else ["taskset", "--cpu-list", core]
    arguments = list(map(str, [*pinning, *command]))
    url = f"http://{_HOST}:{port}"
    with (
        httpx.Client(base_url=url, headers=AUTHORIZATION, timeout=120, trust_env=False) as client,
        tempfile.TemporaryFile("w+") as log,
    ):
        started = time.perf_counter()
        with subprocess.Popen(arguments, env=environment(), stdout=log, stderr=log) as process:
            try:
                while not _answers(client, ready):
                    if process.poll() is not None or time.perf_counter() > started + _START_SECONDS:
                        log.seek(0)
                        raise SystemExit(f"{' '.join(arguments)} did not start: {log.read()}")
                    time.sleep(0.01)
                yield Server(client, process.pid, time.perf_counter() - started)
            finally:
                # MLServer does not end on SIGTERM, and manyleaf's children end with it.
                process.kill()


def _answers(client: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(path).is_success
    return False


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])
