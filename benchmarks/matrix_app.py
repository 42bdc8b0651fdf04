"""The matrix's baseline behind FastAPI: async routes, orjson, and no validation or metrics."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

from benchmarks.matrix_baseline import Served, read, stability, written


def matrix_app(folder: Path) -> FastAPI:
    app, latest = FastAPI(), {}

    @cache
    def served(name: str) -> Served:
        return Served(folder / f"{name}.ubj")

    @app.post("/answer")
    async def answer(request: Request) -> Response:
        query, body = request.query_params, await request.body()
        table = _rows(body) if query["given"] == "rows" else read(body, query["given"])
        found = getattr(served(query["model"]), query["method"])(table)
        latest[query["model"]] = table, found
        return (
            _json(found) if query["wanted"] == "rows" else Response(written(found, query["wanted"]))
        )

    @app.post("/infer")
    async def infer(request: Request) -> Response:
        body, model = await request.body(), served(request.query_params["model"])
        if (length := request.headers.get("inference-header-content-length")) is None:
            tensors = orjson.loads(body)["inputs"]
            return _json(model.predict({own["name"]: own["data"] for own in tensors}))
        (tensor,) = orjson.loads(body[: int(length)])["inputs"]
        X = np.frombuffer(body[int(length) :], np.float32).reshape(tensor["shape"])
        return Response(model.predict(X).tobytes())

    @app.get("/drift")
    async def drift(model: str) -> Response:
        return _json(stability(*latest[model]))

    @app.post("/file")
    async def store(request: Request) -> Response:
        with (folder / "uploaded").open("wb") as stream:
            stream.write(await request.body())
            stream.flush()
            os.fsync(stream.fileno())
        return Response()

    @app.get("/file")
    async def fetch() -> Response:
        return Response((folder / "uploaded").read_bytes())

    return app


def _rows(body: bytes) -> Any:
    rows = orjson.loads(body)["rows"]
    if isinstance(rows[0], dict):
        return {name: [row[name] for row in rows] for name in rows[0]}
    return np.array(rows, np.float32)


def _json(found: Any) -> Response:
    return Response(orjson.dumps({"predictions": found}, option=orjson.OPT_SERIALIZE_NUMPY))
