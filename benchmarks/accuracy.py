"""Real sets through /train and /predict on a real server, against the peers' recorded losses."""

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

_DEFAULT_SETS = ("scm20d", "yeast_ml", "letter")
_WITHIN = 1.05
_METHOD = (
    "Default parameters, the train split uploaded as CSV, the test split sent as JSON. The peers' "
    "losses are read from peers.json; they also had the valid split for stopping."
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
        target = verdict(f"{_WITHIN} at most", loss <= _WITHIN * best)
        cells = [f"{loss:.4f}", f"{best:.4f} ({peer})", f"{loss / best:.3f}", target]
        table.add(name, duration(seconds), *cells)


def _train_and_score(
    client: httpx.Client, source: Real, options: Options
) -> tuple[float, float] | Failed:
    description = source.description()
    targets = description["targets"]
    # Widened first, so that the CSV and the JSON spell the same numbers.
    train, test = (part.cast({pl.Float32: pl.Float64}) for part in source.frames())
    form = {"model": "bench", "targets": targets, "params": json.dumps({"n_jobs": options.threads})}
    if description["task"] == "multiclass":
        # Classes that are digits would be regressed.
        form["task"] = "multiclass"
    start = time.perf_counter()
    job = _answer(client.post("/train", data=form, files={"file": train.write_csv().encode()}))
    while job["status"] in ("queued", "running"):
        time.sleep(0.1)
        job = _answer(client.get(f"/jobs/{job['id']}"))
    seconds = time.perf_counter() - start
    if job["status"] != "succeeded":
        return Failed(str(job["error"]))
    request = {"model": "bench", "rows": test.drop(targets).to_dicts()}
    answer = _answer(client.post("/predict", json=request))
    predictions = np.array(answer["predictions"])
    if description["task"] in ("multiclass", "binary"):
        # The loss numbers the classes in sorted order.
        predictions = predictions[:, np.argsort(answer["outputs"])]
    return seconds, source.load().loss(predictions)


def _answer(response: httpx.Response) -> Any:
    if response.is_error:
        raise SystemExit(f"{response.url.path} answered {response.status_code}: {response.text}")
    return response.json()
