"""The parts of the OpenAPI document that FastAPI cannot see: the routes that read raw bodies."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, TypeAdapter

from manyleaf.api.guard import OPEN_PATHS
from manyleaf.api.problems import Problem, documented
from manyleaf.api.requests import PredictRequest, TrainRequest, TrainUpload
from manyleaf.tables.schema import Label


class Prediction(BaseModel):
    model: str
    version: int
    outputs: list[str]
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


_NPY = {"application/x-npy": {"schema": {"type": "string", "format": "binary"}}}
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
                "encoding": {"params": {"contentType": "application/json"}},
            }
        },
    }
}

_PREDICT = {
    "tags": ["prediction"],
    "summary": "Predict",
    "description": "A number for each of the model's outputs, for each row.",
    "operationId": "predict",
    "parameters": [
        {
            "name": "model",
            "in": "query",
            "description": '"name", "name@3" or "name@alias". Required with .npy and CSV bodies.',
            "schema": {"type": "string"},
        }
    ],
    "requestBody": {
        "required": True,
        "content": _json(
            PredictRequest,
            objects={"model": "shop", "rows": [{"temperature": 28, "weekend": 1}]},
            arrays={"model": "shop@1", "rows": [[28, 1], [12, None]]},
        )
        | _NPY
        | {"text/csv": {"schema": {"type": "string"}, "example": "temperature,weekend\n28,1\n"}},
    },
    "responses": {
        200: {
            "description": "JSON, or by Accept a float64 .npy of rows x outputs, with the headers "
            "Manyleaf-Model and Manyleaf-Version.",
            "content": _json(
                Prediction,
                regression={
                    "model": "shop",
                    "version": 1,
                    "outputs": ["ices", "coffees"],
                    "predictions": [[103.2, 94.6]],
                },
            )
            | _NPY,
        }
    }
    | documented(400, 404, 406, 408, 413, 415, 422, 503),
}


def describe(app: FastAPI, *, keyed: bool) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    document["paths"] = {"/predict": {"post": dict(_PREDICT)}} | document["paths"]
    _, extra = TypeAdapter.json_schemas(
        [
            (m, "validation", TypeAdapter(m))
            for m in (PredictRequest, Prediction, TrainRequest, TrainUpload, Problem)
        ],
        ref_template="#/components/schemas/{model}",
    )
    document["components"]["schemas"] |= extra["$defs"]
    if keyed:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path in document["paths"].keys() - OPEN_PATHS:
        for operation in document["paths"][path].values():
            operation["responses"] = operation["responses"] | documented(401 if keyed else 403)
            if keyed:
                operation["security"] = [{"key": []}]
    return document
