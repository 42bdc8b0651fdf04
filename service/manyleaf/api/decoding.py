"""Request bodies to matrices and training orders."""

import io
import math
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile

from manyleaf.api.problems import Refusal, invalid_request
from manyleaf.api.requests import PredictRequest, TrainOrder, TrainRequest, TrainUpload
from manyleaf.tables.messages import error_at, show
from manyleaf.tables.roles import assign_roles, check_has_rows
from manyleaf.tables.schema import default_names

Format = Literal["json", "npy", "csv", "form"]
_Body = TypeVar("_Body", bound=BaseModel)

_FORMATS: dict[bytes, Format] = {
    b"application/json": "json",
    b"application/x-npy": "npy",
    b"application/octet-stream": "npy",
    b"text/csv": "csv",
    b"multipart/form-data": "form",
    # What a client sends when told nothing: no type, or that of `curl -d`.
    b"": "json",
    b"application/x-www-form-urlencoded": "json",
}
_REPEATED_FIELDS = ("targets", "features", "ignore")


@lru_cache(maxsize=64)
def body_format(content_type: bytes) -> Format | None:
    return _FORMATS.get(parse_options_header(content_type)[0].lower())


def parse_json(text: bytes | str, place: str = "the body") -> Any:
    try:
        # Unlike orjson and msgspec, this parser takes the bare NaN that Python clients send.
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, f"{place} is not valid JSON: {error}") from None


def parse_prediction(body: bytes, model_in_query: str | None) -> tuple[str, PredictRequest]:
    """The model's reference, and the request."""
    request = _validate(PredictRequest, parse_json(body))
    reference = model_in_query if request.model is None else request.model
    if reference is None:
        raise Refusal(422, 'name the model: add "model" to the body, or ?model=', field="model")
    if model_in_query is not None and model_in_query != reference:
        detail = f"the body names {show(reference)} but ?model= names {show(model_in_query)}"
        raise Refusal(422, f"{detail}; keep one", field="model")
    return reference, request


def parse_training(body: bytes) -> TrainOrder:
    """Checks all but the cells, which the job reads."""
    request = _validate(TrainRequest, parse_json(body))
    check_has_rows(len(request.rows))
    # A column that is used must be in every row, so the first row has them all.
    match request.rows[0]:
        case dict(first):
            names = list(first)
        case list(first):
            names = request.columns or list(default_names(len(first)))
        case other:
            raise error_at(0, None, f"{show(other)} is not a row; send an array or an object")
    assign_roles(names, request.targets, request)
    return request


def parse_upload(form: FormData) -> TrainUpload:
    given: dict[str, list[object]] = {}
    for name, value in form.multi_items():
        given.setdefault(name, []).append(value)
    fields: dict[str, Any] = {}
    for name, values in given.items():
        if len(values) > 1 and name not in _REPEATED_FIELDS:
            raise Refusal(422, f"{name}: it is given {len(values)} times; keep one", field=name)
        if any(isinstance(value, UploadFile) != (name == "file") for value in values):
            detail = f'{name}: send the table as a file named "file", and other fields as text'
            raise Refusal(422, detail, field=name)
        fields[name] = values if name in _REPEATED_FIELDS else values[0]
    if "params" in fields:
        fields["params"] = parse_json(fields["params"], "params")
    return _validate(TrainUpload, fields)


def read_npy(body: bytes) -> NDArray[Any]:
    """A view of the body. np.load would copy it, after allocating what the header claims."""
    stream = io.BytesIO(body)
    try:
        version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if version_1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    # NumPy parses the header as a Python literal, which can fail in many ways.
    except Exception:
        raise Refusal(400, "the body is not a .npy file; write it with numpy.save") from None
    if dtype.kind not in "fiub" or len(shape) != 2:
        detail = f"the array has shape {shape} and type {dtype}; send numbers, as rows x features"
        raise Refusal(422, detail)
    size = len(body) - stream.tell()
    if min(shape) < 0 or max(shape) > 2**31 or math.prod(shape) * dtype.itemsize != size:
        detail = f"the .npy header says {shape} of {dtype}, but {size:,} bytes follow it"
        raise Refusal(400, f"{detail}; send the whole file")
    flat = np.require(np.frombuffer(body, dtype, offset=stream.tell()), requirements=["ALIGNED"])
    return flat.reshape(tuple(map(int, shape)), order="F" if fortran_order else "C")


def _validate(model: type[_Body], data: object) -> _Body:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid_request(error) from None
