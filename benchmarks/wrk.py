"""Load on a loopback server from wrk, with every answer checked."""

import io
import math
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.data import Array
from benchmarks.servers import AUTHORIZATION

JSON = "application/json"
NPY = "application/x-npy"
ARROW = "application/vnd.apache.arrow.stream"
BINARY, V2_LENGTH = "application/octet-stream", "Inference-Header-Content-Length"
_SCRIPT = Path(__file__).with_suffix(".lua")
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Run:
    per_second: float
    # Seconds.
    p99: float
    longest: float


class Call:
    """A request, and the answer that it must always get."""

    def __init__(
        self,
        url: str,
        body: Path,
        media_type: str,
        expected: Array,
        tolerance: float = 0,
        headers: dict[str, str] | None = None,
    ) -> None:
        self.url, self.body, self.media_type = url, body, media_type
        self._headers = AUTHORIZATION | (headers or {})
        response = self.send()
        if not np.allclose(_predictions(response), expected.ravel(), rtol=0, atol=tolerance):
            raise SystemExit(f"{url} gave wrong predictions")
        self._answer = body.with_suffix(".answer")
        self._answer.write_bytes(response.content)

    def send(self) -> httpx.Response:
        headers = {"Content-Type": self.media_type, "Accept": self.media_type} | self._headers
        with self.body.open("rb") as body:
            response = httpx.post(
                self.url,
                content=body,
                headers=headers,
                timeout=_TIMEOUT_SECONDS,
                # Loading certificates is slow, and plain HTTP has no use for them.
                verify=False,
                trust_env=False,
            )
        if response.status_code != 200:
            raise SystemExit(f"{self.url} answered {response.status_code}: {response.text}")
        return response

    def load(self, seconds: float, connections: int, pause_ms: int = 0) -> Run:
        """Each connection pauses for `pause_ms` on average after an answer."""
        command = ["wrk", "-t1", f"-c{connections}", f"-d{math.ceil(seconds)}"]
        command += [f"--header={name}: {value}" for name, value in self._headers.items()]
        command += [f"--timeout={_TIMEOUT_SECONDS}", f"--script={_SCRIPT}", self.url, "--"]
        command += map(str, (self.body, self.media_type, self._answer, pause_ms))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            if seconds < 1:
                # wrk takes only whole seconds, but reports as usual when it is interrupted.
                time.sleep(seconds)
                wrk.send_signal(signal.SIGINT)
            report, _ = wrk.communicate()
        if wrk.returncode:
            raise SystemExit(f"wrk ended with status {wrk.returncode}")
        requests, faults, *microseconds = map(float, report.splitlines()[-1].split())
        if faults or not requests:
            raise SystemExit(f"{self.url}: {faults:g} of {requests:g} answers were wrong or lost")
        # Waits out the requests that wrk abandoned, which would slow the next run.
        self.send()
        elapsed, p99, longest = (value / 1e6 for value in microseconds)
        return Run(requests / elapsed, p99, longest)


def _predictions(response: httpx.Response) -> Array:
    if response.headers["Content-Type"] == NPY:
        return np.ravel(np.load(io.BytesIO(response.content)))
    if response.headers["Content-Type"] == ARROW:
        return np.ravel(pl.read_ipc_stream(response.content).to_numpy())
    if V2_LENGTH in response.headers:
        return np.frombuffer(response.content, offset=int(response.headers[V2_LENGTH]))
    answer = response.json()
    # MLServer speaks the Open Inference Protocol.
    return np.ravel(answer.get("predictions") or answer["outputs"][0]["data"])
