"""The protocol's JSON."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import BaseModel, Field, StrictBool, StrictInt, WithJsonSchema

MODEL_PATHS = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"
HEADER_LENGTH = b"inference-header-content-length"
PREDICTIONS, LABELS = "predictions", "labels"

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
_Size = Annotated[StrictInt, Field(ge=0, lt=2**40)]
_Data = Annotated[Any, WithJsonSchema({"type": "array", "description": "Flat or nested, by row."})]


# TypedDicts, since making pydantic models takes as long as predicting a row.
class InputParameters(TypedDict, total=False):
    binary_data_size: _Size


class Input(TypedDict):
    name: str
    shape: Annotated[list[_Size], Field(max_length=2)]
    datatype: Datatype
    parameters: NotRequired[InputParameters | None]
    data: NotRequired[_Data]


class OutputParameters(TypedDict, total=False):
    binary_data: StrictBool
    classification: Any


class WantedOutput(TypedDict):
    name: str
    parameters: NotRequired[OutputParameters | None]


class RequestParameters(TypedDict, total=False):
    binary_data_output: StrictBool


class InferRequest(TypedDict):
    id: NotRequired[str | None]
    parameters: NotRequired[RequestParameters | None]
    inputs: Annotated[list[Input], Field(min_length=1)]
    outputs: NotRequired[list[WantedOutput] | None]


class Tensor(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class Output(Tensor):
    data: _Data = None


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Output]
