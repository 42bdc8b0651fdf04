"""One model behind every server of the serving suite, and the requests to send them."""

import itertools
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks import ours, servers
from benchmarks.conversion import to_xgboost
from benchmarks.data import Array, Generated
from benchmarks.options import Options
from benchmarks.peers import Recipe
from benchmarks.servers import Server
from benchmarks.wrk import ARROW, BINARY, JSON, NPY, V2_LENGTH, Call
from manyleaf import Client
from manyleaf.store.registry import Registry
from manyleaf.store.repository import Repository
from manyleaf.store.versions import Origin, Promotion

_FEATURES, _OUTPUTS, _TREES, _DEPTH = 50, 16, 100, 6
_TRAINING_ROWS = 20_000
_MODEL = "bench"
# XGBoost sums in float32.
_XGBOOST_TOLERANCE = 1e-3


class Rig:
    """Servers start when first asked for, on `core`, and stop with `stack`."""

    def __init__(self, options: Options, folder: Path, core: int, stack: ExitStack) -> None:
        self.options, self.core = options, core
        self._folder, self._stack = folder, stack
        self._files = (folder / str(number) for number in itertools.count())
        rows = options.scaled(_TRAINING_ROWS)
        self._problem = Generated(rows, _FEATURES, _OUTPUTS, options.seed).load()
        recipe = Recipe(options.threads, options.seed, _TREES, _DEPTH)
        self._model = ours.learner().fit(self._problem, recipe).model
        self._xgboost_model = folder / "model.ubj"
        self._xgboost_model.write_bytes(to_xgboost(self._model))

    def models_folder(self) -> Path:
        path = next(self._files)
        with closing(Repository(path)) as folder:
            registry = Registry(folder)
            with registry.staging(self._model.to_bytes()) as staged:
                registry.add(_MODEL, staged, Origin(), Promotion(True, ""))
        return path

    @cached_property
    def server(self) -> Server:
        return self._started()

    def without_drift(self) -> Rig:
        other = copy(self)
        other.server = self._started("--drift-window-seconds", "0")
        return other

    def _started(self, *flags: str) -> Server:
        server = self._stack.enter_context(
            servers.manyleaf(self.models_folder(), self.core, *flags)
        )
        # The job worker starts last, on the same core.
        servers.await_job_worker(server)
        return server

    def arrays(self, rows: int) -> Call:
        return self._call(self.server.url("/predict"), self._arrays(rows), rows)

    def objects(self, rows: int) -> Call:
        names = self._model.schema.feature_names
        objects = [dict(zip(names, row, strict=True)) for row in self._rows(rows).tolist()]
        return self._call(self.server.url("/predict"), {"model": _MODEL, "rows": objects}, rows)

    def npy(self, rows: int) -> Call:
        body, X = next(self._files).with_suffix(".npy"), self._rows(rows)
        np.save(body, X)
        return Call(self.server.url(f"/predict?model={_MODEL}"), body, NPY, self._model.predict(X))

    def arrow(self, rows: int) -> Call:
        body, X = next(self._files).with_suffix(".arrows"), self._rows(rows)
        pl.DataFrame(X, self._model.schema.feature_names, orient="row").write_ipc_stream(body)
        url = self.server.url(f"/predict?model={_MODEL}")
        return Call(url, body, ARROW, self._model.predict(X))

    def v2(self, rows: int, *, is_binary: bool) -> Call:
        url, X = self.server.url(f"/v2/models/{_MODEL}/infer"), self._rows(rows)
        tensor: dict[str, Any] = {"name": "input", "shape": X.shape, "datatype": "FP32"}
        if not is_binary:
            return self._call(url, {"inputs": [tensor | {"data": X.ravel().tolist()}]}, rows)
        tensor["parameters"] = {"binary_data_size": X.nbytes}
        header = orjson.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}})
        (body := next(self._files)).write_bytes(header + X.tobytes())
        return Call(
            url, body, BINARY, self._model.predict(X), headers={V2_LENGTH: str(len(header))}
        )

    def clients(self, rows: int, *, is_binary: bool) -> tuple[Callable[[], Any], Callable[[], Any]]:
        """One prediction by tritonclient, and by manyleaf's own client."""
        from tritonclient import http

        address, X = self.server.client.base_url.netloc.decode(), self._rows(rows)
        triton = self._stack.enter_context(http.InferenceServerClient(address))
        own = self._stack.enter_context(Client(address, servers.KEY))

        def infer() -> Any:
            tensor = http.InferInput("input", X.shape, "FP32").set_data_from_numpy(X, is_binary)
            wanted = [http.InferRequestedOutput("predictions", is_binary)]
            result = triton.infer(
                _MODEL, [tensor], outputs=wanted, headers={**servers.AUTHORIZATION}
            )
            return result.as_numpy("predictions")

        def predict() -> Any:
            if is_binary:
                return own.predict(_MODEL, X)
            answer = self.server.client.post("/predict", json={"model": _MODEL, "rows": X.tolist()})
            return np.array(answer.json()["predictions"])

        if not np.array_equal(infer(), predict()):
            raise SystemExit("the two protocols gave different predictions")
        return infer, predict

    def no_model(self) -> Call:
        answer = self._write(self.arrays(1).send().json())
        server = self._stack.enter_context(servers.app("no-model", answer, self.core))
        return self._call(server.url("/predict"), self._arrays(1), 1)

    def fastapi(self) -> Call | None:
        if "fastapi" not in self.options.peers:
            return None
        server = self._stack.enter_context(servers.app("fastapi", self._xgboost_model, self.core))
        return self._call(server.url("/predict"), self._arrays(1), 1, _XGBOOST_TOLERANCE)

    def mlserver(self, rows: int) -> Call | None:
        if self._mlserver is None:
            return None
        X = self._rows(rows)
        tensor = {"name": "X", "shape": X.shape, "datatype": "FP32", "data": X.ravel().tolist()}
        # With no id of ours, each answer would carry a new one.
        request = {"id": "1", "inputs": [tensor]}
        url = self._mlserver.url("/v2/models/bench/infer")
        return self._call(url, request, rows, _XGBOOST_TOLERANCE)

    def endless_training(self) -> bytes:
        """A /train body whose job outlasts any measurement."""
        return self._training(len(self._problem.X), n_estimators=100_000)

    def small_training(self, rows: int) -> bytes:
        return self._training(rows)

    def _training(self, rows: int, **params: int) -> bytes:
        targets = [f"y{index}" for index in range(_OUTPUTS)]
        request = {
            "model": "background",
            "targets": targets,
            "columns": [*self._model.schema.feature_names, *targets],
            "rows": np.hstack([self._problem.X, self._problem.Y])[:rows],
            "params": {"preset": "plain"} | params,
        }
        return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)

    @cached_property
    def _mlserver(self) -> Server | None:
        program = self.options.mlserver
        if program is None or "mlserver" not in self.options.peers:
            return None
        server = servers.mlserver(program, self._xgboost_model, next(self._files), self.core)
        return self._stack.enter_context(server)

    def _rows(self, rows: int) -> Array:
        return np.resize(self._problem.X_test, (rows, _FEATURES))

    def _arrays(self, rows: int) -> dict[str, Any]:
        return {"model": _MODEL, "rows": self._rows(rows).tolist()}

    def _call(self, url: str, request: object, rows: int, tolerance: float = 0) -> Call:
        expected = self._model.predict(self._rows(rows))
        return Call(url, self._write(request), JSON, expected, tolerance)

    def _write(self, content: object) -> Path:
        file = next(self._files)
        file.write_text(json.dumps(content))
        return file
