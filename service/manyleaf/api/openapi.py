"""The parts of the OpenAPI document that FastAPI cannot see: the routes that read raw bodies."""

import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, TypeAdapter

from manyleaf.api.encoding import NPY, TABLE_TYPES
from manyleaf.api.fields import JSON_FIELDS
from manyleaf.api.observing import HEALTH_PATHS
from manyleaf.api.problems import MEDIA_TYPE, V2_MEDIA_TYPE, Problem, documented, is_v2
from manyleaf.api.requests import (
    ExplainRequest,
    PredictQuery,
    PredictRequest,
    TrainRequest,
    TrainUpload,
)
from manyleaf.api.v2.messages import MODEL_PATHS, InferRequest, InferResponse
from manyleaf.tables.schema import Label


class Prediction(BaseModel):
    model: str
    version: int
    outputs: list[str]
    kept: dict[str, list[Any]] = Field(default={}, description="The columns named in `keep`.")
    predictions: list[list[float]] = Field(description="A number per output, for each row.")
    labels: list[Label] | list[list[Label]] = Field(
        default=[],
        description="Classifiers only. A class per row for one multiclass target, else a list.",
    )


def _reference(model: type) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def _json(model: type, **examples: object) -> dict[str, Any]:
    named = {name: {"value": value} for name, value in examples.items()}
    return {"application/json": {"schema": _reference(model), "examples": named}}


_BINARY = {"type": "string", "format": "binary"}
_ANSWERS = {media_type: {"schema": _BINARY} for media_type in (NPY, *TABLE_TYPES)}
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_FILES = _ANSWERS | {
    media_type: {"schema": _BINARY}
    for media_type in (
        _WORKBOOK,
        "application/vnd.ms-excel",
        "application/gzip",
        "application/zstd",
        "application/octet-stream",
    )
}
_ANY_FORMAT = "A file's format is known from its bytes, so any Content-Type will do, or none."
_SHOP = {
    "model": "shop",
    "targets": ["ices", "coffees"],
    "columns": ["temperature", "weekend", "ices", "coffees"],
    "rows": [[t, t % 2, 3 * t + 20 * (t % 2), 150 - 2 * t] for t in range(5, 35)],
    "params": {"n_estimators": 50, "min_samples_leaf": 2},
}

TRAIN_BODY = {
    "requestBody": {
        "required": True,
        "content": _json(TrainRequest, arrays=_SHOP)
        | {
            "multipart/form-data": {
                "schema": _reference(TrainUpload),
                "encoding": {name: {"contentType": "application/json"} for name in JSON_FIELDS},
            }
        },
    }
}

DATASET_BODY = {
    "requestBody": {
        "required": True,
        "description": _ANY_FORMAT,
        "content": _FILES
        | {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {"file": _BINARY, "name": {"type": "string"}},
                    "required": ["file"],
                }
            }
        },
    }
}

_DAY = {"model": "shop", "rows": [{"temperature": 28, "weekend": 1}]}
EXPLAIN_BODY = {
    "requestBody": {
        "required": True,
        "description": _ANY_FORMAT,
        "content": _json(ExplainRequest, shap=_DAY, what_if=_DAY | {"values": {"weekend": 0}})
        | _FILES,
    }
}

MODEL_FILE: dict[str, Any] = {"application/octet-stream": {"schema": _BINARY}}
MODEL_FILES = MODEL_FILE | {
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "properties": {
                "file": {"type": "array", "items": _BINARY},
                "targets": {"type": "array", "items": {"type": "string"}},
                "missing": {"type": "number"},
                "category_columns": {"type": "array", "items": {"type": "string"}},
            },
        }
    }
}
RESULT_FILE = _ANSWERS | {"application/json": {"schema": {"type": ["array", "object"]}}}

_PREDICT = {
    "tags": ["prediction"],
    "summary": "Predict",
    "description": "A number for each of the model's outputs, for each row.",
    "operationId": "predict",
    "requestBody": {
        "required": True,
        "description": _ANY_FORMAT,
        "content": _json(
            PredictRequest,
            objects=_DAY,
            arrays={"model": "shop@1", "rows": [[28, 1], [12, None]]},
        )
        | _FILES
        | {"text/csv": {"schema": {"type": "string"}, "example": "temperature,weekend\n28,1\n"}},
    },
    "responses": {
        200: {
            "description": "JSON, or by Accept a table or a float64 .npy of rows x outputs, with "
            "the headers Manyleaf-Model and Manyleaf-Version.",
            "content": _json(
                Prediction,
                regression={
                    "model": "shop",
                    "version": 1,
                    "outputs": ["ices", "coffees"],
                    "predictions": [[103.2, 94.6]],
                },
            )
            | _ANSWERS,
        }
    }
    | documented(400, 404, 406, 408, 413, 415, 422, 503),
}


def _infer(path: str) -> dict[str, Any]:
    names = re.findall(r"{(\w+)}", path)
    tensor = {"name": "input", "shape": [1, 2], "datatype": "FP64", "data": [28, 1]}
    return {
        "tags": ["open inference protocol"],
        "summary": "Infer",
        "operationId": f"v2_infer_by_{names[-1]}",
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in names
        ],
        "requestBody": {
            "required": True,
            "content": _json(InferRequest, matrix={"inputs": [tensor]}) | MODEL_FILE,
        },
        "responses": {
            200: {"description": "The outputs.", "content": _json(InferResponse) | MODEL_FILE}
        }
        | documented(400, 404, 408, 413, 415, 422),
    }


def describe(app: FastAPI, *, keyed: bool) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    query = [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in PredictQuery.model_json_schema()["properties"].items()
    ]
    predict = _PREDICT | {"parameters": sorted(query, key=lambda entry: entry["name"] != "model")}
    document["paths"] = {"/predict": {"post": predict}} | document["paths"]
    document["paths"] |= {f"{path}/infer": {"post": _infer(path)} for path in MODEL_PATHS}
    _, extra = TypeAdapter.json_schemas(
        [
            (m, "validation", TypeAdapter(m))
            for m in (
                PredictRequest,
                Prediction,
                ExplainRequest,
                InferRequest,
                InferResponse,
                TrainRequest,
                TrainUpload,
                Problem,
            )
        ],
        ref_template="#/components/schemas/{model}",
    )
    document["components"]["schemas"] |= extra["$defs"]
    if keyed:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path in document["paths"].keys() - HEALTH_PATHS:
        for operation in document["paths"][path].values():
            guarded = documented(*(401, 403, 503) if keyed else (403, 503))
            answers = operation["responses"] | guarded
            operation["responses"] = {str(status): own for status, own in answers.items()}
            if keyed:
                operation["security"] = [{"key": []}]
    for path in filter(is_v2, document["paths"]):
        for operation in document["paths"][path].values():
            for answer in operation["responses"].values():
                if problem := answer.get("content", {}).get(MEDIA_TYPE):
                    answer["content"] = {V2_MEDIA_TYPE: problem}
    return document
