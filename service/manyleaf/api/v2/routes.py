"""The protocol's routes. Inference is one more codec over /predict's own path."""

import asyncio
import re
from functools import partial
from importlib import metadata
from typing import Any

import orjson
from fastapi import APIRouter
from pydantic import BaseModel
from starlette.types import Scope

from manyleaf.api.bodies import GZIP_MAGIC, INLINE_BYTES, check_encoding
from manyleaf.api.encoding import Encoder
from manyleaf.api.parser_pool import Decoded
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.routes.health import readiness
from manyleaf.api.routes.predict import Predict, RequestHeaders
from manyleaf.api.services import Services, Shared
from manyleaf.api.v2 import decoding, encoding
from manyleaf.api.v2.messages import (
    HEADER_LENGTH,
    LABELS,
    MODEL_PATHS,
    PREDICTIONS,
    Datatype,
    Tensor,
)
from manyleaf.store.loaded import Loaded

INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer").fullmatch
_DATATYPES: dict[str, Datatype] = {"number": "FP64", "boolean": "BOOL"}

router = APIRouter(tags=["open inference protocol"])


class Infer(Predict):
    route = f"{MODEL_PATHS[0]}/infer"

    async def decode(
        self, body: bytes, scope: Scope, headers: RequestHeaders
    ) -> tuple[Decoded, Encoder]:
        match = INFER_PATH(scope["path"])
        assert match
        reference = match[1] if match[2] is None else f"{match[1]}@{match[2]}"
        if b"content-encoding" in headers:
            check_encoding(headers[b"content-encoding"])
        length = headers.get(HEADER_LENGTH)
        if length is not None and not (length.isdigit() and len(length) < 19):
            raise Refusal(400, "Inference-Header-Content-Length is not a number of bytes")
        size = len(body) if length is None else int(length)
        if size <= INLINE_BYTES and not body.startswith(GZIP_MAGIC):
            loaded = self._catalog.in_memory(reference) or await self._load(reference)
            request, schema = decoding.parse_header(body[:size]), loaded.model.schema
            unseen: dict[str, int] = {}
            read = partial(
                decoding.matrix_of, request, memoryview(body)[size:], schema, loaded.reader, unseen
            )
            if len(body) <= INLINE_BYTES or decoding.is_plain(request, schema):
                matrix = read() if len(body) <= INLINE_BYTES else await asyncio.to_thread(read)
                return (loaded, matrix, unseen, b"", ()), Encoder(partial(encoding.write, request))
        order = {"model": reference, "header_bytes": None if length is None else size}
        found = await self._services.parsers.decoded(b"infer", orjson.dumps(order), body)
        # What the parser kept is the request, less its inputs.
        return found, Encoder(partial(encoding.write, orjson.loads(found[3])))


class ServerMetadata(BaseModel):
    name: str = "manyleaf"
    version: str
    extensions: list[str] = ["binary_tensor_data"]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str = "manyleaf"
    inputs: list[Tensor]
    outputs: list[Tensor]


@router.get("/v2")
def v2_server() -> ServerMetadata:
    return ServerMetadata(version=metadata.version("manyleaf"))


@router.get("/v2/health/live")
async def v2_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready", responses=documented(503))
async def v2_ready(services: Shared) -> dict[str, bool]:
    return {"ready": bool(await readiness(services))}


def _described(loaded: Loaded, services: Services) -> ModelMetadata:
    schema, name = loaded.model.schema, loaded.version.model
    inputs = [
        Tensor(name=own.name, datatype=_DATATYPES.get(own.kind, "BYTES"), shape=[-1, 1])
        for own in schema.features
    ]
    if schema.unnamed and schema.plain:
        inputs = [Tensor(name="input", datatype="FP64", shape=[-1, len(inputs)])]
    outputs = [Tensor(name=PREDICTIONS, datatype="FP64", shape=[-1, len(schema.outputs)])]
    if schema.task != "regression":
        outputs.append(Tensor(name=LABELS, datatype="BYTES", shape=[-1, len(schema.targets)]))
    taken = {own.name for own in outputs}
    outputs += [
        Tensor(name=own, datatype="FP64", shape=[-1, 1])
        for own in schema.outputs
        if own not in taken
    ]
    versions = list(map(str, services.registry.entry(name).versions))
    return ModelMetadata(name=name, versions=versions, inputs=inputs, outputs=outputs)


@router.get(MODEL_PATHS[0], responses=documented(404, 422))
def v2_model(name: str, services: Shared) -> ModelMetadata:
    return _described(services.catalog.get(name), services)


@router.get(MODEL_PATHS[1], responses=documented(404, 422))
def v2_version(name: str, version: str, services: Shared) -> ModelMetadata:
    return v2_model(f"{name}@{version}", services)


@router.get(f"{MODEL_PATHS[0]}/ready", responses=documented(404, 422))
def v2_model_ready(name: str, services: Shared) -> dict[str, Any]:
    return {"name": services.catalog.get(name).version.model, "ready": True}


@router.get(f"{MODEL_PATHS[1]}/ready", responses=documented(404, 422))
def v2_version_ready(name: str, version: str, services: Shared) -> dict[str, Any]:
    return v2_model_ready(f"{name}@{version}", services)
