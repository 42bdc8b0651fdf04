"""Apps to compare /predict with, on its own uvicorn settings: each runs as a process."""

import asyncio
import gc
import sys
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.matrix_app import matrix_app
from manyleaf.api.server import UVICORN_OPTIONS


def fastapi_xgboost(model: Path) -> ASGIApp:
    """Async, orjson both ways, no validation, and XGBoost's quickest call."""
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=model)
    app = FastAPI()

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        rows = np.array(orjson.loads(await request.body())["rows"], np.float32)
        answer = {"predictions": booster.inplace_predict(rows, validate_features=False)}
        body = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    return app


def no_model(answer_file: Path) -> ASGIApp:
    """In front of FastAPI, as /predict is: parses the body, and serialises a fixed answer."""
    answer = orjson.loads(answer_file.read_bytes())
    api = FastAPI()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/predict":
            return await api(scope, receive, send)
        body, more = b"", True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                return None
            body, more = body + message["body"], message["more_body"]
        orjson.loads(body)
        text = orjson.dumps(answer)
        # As /predict does, and it makes this route a little faster too.
        await asyncio.sleep(0)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(text))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": text})

    return app


if __name__ == "__main__":
    name, file, port = sys.argv[1:]
    apps: dict[str, Any] = {"fastapi": fastapi_xgboost, "no-model": no_model, "matrix": matrix_app}
    chosen = apps[name](Path(file))
    gc.freeze()
    uvicorn.run(chosen, host="127.0.0.1", port=int(port), **UVICORN_OPTIONS)
