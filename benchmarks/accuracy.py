"""Real sets through /train and /predict on a real server, against the peers' recorded losses."""

import io
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl

from benchmarks import servers
from benchmarks.data import Real
from benchmarks.isolation import Failed
from benchmarks.options import Options
from benchmarks.report import NO_DATA, Table, duration, verdict

# Each default set's target: the most that its loss may be, as a multiple of the best peer's.
_WITHIN = 1.05
_DEFAULT_SETS = dict.fromkeys(["scm20d", "yeast_ml", "letter"], _WITHIN) | dict.fromkeys(
    ["adult", "student_por", "california"], 1.03
)
_METHOD = (
    "Default parameters. The train and valid splits are uploaded as Parquet data sets with their "
    "text columns untouched, and the test split is sent as JSON. The peers' losses are read from "
    "peers.json; they too had the valid split for stopping."
)


def run(options: Options) -> None:
    columns = ["set", "job", "test loss", "best peer", "ratio", "target"]
    table = Table("Accuracy over HTTP", _METHOD, columns)
    if options.data is None:
        for name in filter(options.picks, _DEFAULT_SETS):
            table.add(name, NO_DATA)
        return
    recorded = json.loads((options.data / "peers.json").read_bytes())
    for name in filter(options.picks, recorded if options.only else _DEFAULT_SETS):
        with tempfile.TemporaryDirectory() as models, servers.manyleaf(Path(models)) as server:
            source = Real(options.data, name, options.scale)
            result = _train_and_score(server.client, source, options)
        if isinstance(result, Failed):
            table.add(name, result)
            continue
        seconds, loss = result
        best, peer = min((entry["loss"], peer) for peer, entry in recorded[name].items())
        within = _DEFAULT_SETS.get(name, _WITHIN)
        target = verdict(f"{within} at most", loss <= within * best)
        cells = [f"{loss:.4f}", f"{best:.4f} ({peer})", f"{loss / best:.3f}", target]
        table.add(name, duration(seconds), *cells)


def _train_and_score(
    client: httpx.Client, source: Real, options: Options
) -> tuple[float, float] | Failed:
    description = source.description()
    targets = description["targets"]
    # Widened first, so that the files and the JSON hold the same numbers.
    train, valid, test = (
        source.split(name).cast({pl.Float32: pl.Float64}) for name in ("train", "valid", "test")
    )
    order = {
        "model": "bench",
        "targets": targets,
        "dataset": _upload(client, train),
        "validation_dataset": _upload(client, valid),
        "params": {"n_jobs": options.threads},
    }
    if description["task"] == "multiclass":
        # Classes that are digits would be regressed.
        order["task"] = "multiclass"
    start = time.perf_counter()
    job = _answer(client.post("/train", json=order))
    while job["status"] in ("queued", "running"):
        time.sleep(0.1)
        job = _answer(client.get(f"/jobs/{job['id']}"))
    seconds = time.perf_counter() - start
    if job["status"] != "succeeded":
        return Failed(str(job["error"]))
    request = {"model": "bench", "rows": test.drop(targets).to_dicts()}
    answer = _answer(client.post("/predict", json=request))
    # The model and the loss both number the classes in sorted order.
    return seconds, source.load().loss(np.array(answer["predictions"]))


def _upload(client: httpx.Client, frame: pl.DataFrame) -> str:
    frame.write_parquet(content := io.BytesIO())
    return str(_answer(client.post("/datasets", content=content.getvalue()))["id"])


def _answer(response: httpx.Response) -> Any:
    if response.is_error:
        raise SystemExit(f"{response.url.path} answered {response.status_code}: {response.text}")
    return response.json()
