"""Request bodies to matrices and training orders."""

import io
import math
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile

from manyleaf.api.bulk_json import BULK_BYTES, parse_bulk
from manyleaf.api.problems import Refusal, invalid_request
from manyleaf.api.requests import PredictRequest, TrainOrder, TrainRequest, TrainUpload
from manyleaf.tables.messages import show
from manyleaf.tables.roles import assign_roles
from manyleaf.tables.rows import first_row_names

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
# NumPy reads none that is longer.
_LONGEST_NPY_HEADER = 10_012
_check_prediction = TypeAdapter(PredictRequest).validator.validate_python


def body_format(content_type: bytes) -> Format | None:
    return _FORMATS.get(parse_options_header(content_type)[0].lower())


def parse_json(text: bytes | str, place: str = "the body") -> Any:
    try:
        # Slower than orjson, but it takes the bare NaN that Python clients send.
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, f"{place} is not valid JSON: {error}") from None


def parse_prediction(
    body: bytes, model_in_query: str | None
) -> tuple[str, list[Any] | NDArray[np.float64], list[str] | None]:
    """The model's reference, the rows, and their columns."""
    bulk = parse_bulk(body) if len(body) >= BULK_BYTES else None
    try:
        fields = orjson.loads(body) if bulk is None else bulk.fields
    except orjson.JSONDecodeError:
        fields = parse_json(body)
    try:
        request: PredictRequest = _check_prediction(fields)
    except ValidationError as error:
        raise invalid_request(error) from None
    reference = request.get("model")
    if reference is None:
        reference = model_in_query
    if reference is None:
        raise Refusal(422, 'name the model: add "model" to the body, or ?model=', field="model")
    if model_in_query is not None and model_in_query != reference:
        detail = f"the body names {show(reference)} but ?model= names {show(model_in_query)}"
        raise Refusal(422, f"{detail}; keep one", field="model")
    return reference, request["rows"] if bulk is None else bulk.matrix, request.get("columns")


def parse_training(body: bytes) -> TrainOrder:
    """Checks all but the cells, which the job reads."""
    request = _validate(TrainRequest, parse_json(body))
    assign_roles(first_row_names(request.rows, request.columns), request.targets, request)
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
    try:
        # The header ends at the first newline after its magic and length.
        header = body[: body.index(b"\n", 12, _LONGEST_NPY_HEADER) + 1]
        shape, fortran_order, dtype, start = _npy_header(header)
    # NumPy parses the header as a Python literal, which can fail in many ways.
    except Exception:
        raise Refusal(400, "the body is not a .npy file; write it with numpy.save") from None
    if dtype.kind not in "fiub" or len(shape) != 2:
        detail = f"the array has shape {shape} and type {dtype}; send numbers, as rows x features"
        raise Refusal(422, detail)
    size = len(body) - start
    if min(shape) < 0 or max(shape) > 2**31 or math.prod(shape) * dtype.itemsize != size:
        detail = f"the .npy header says {shape} of {dtype}, but {size:,} bytes follow it"
        raise Refusal(400, f"{detail}; send the whole file")
    flat = np.frombuffer(body, dtype, offset=start)
    return flat.reshape(tuple(map(int, shape)), order="F" if fortran_order else "C")


@lru_cache(maxsize=64)
def _npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The shape, whether it is in Fortran order, the type, and where the data starts."""
    stream = io.BytesIO(header)
    version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if version_1 else npy.read_array_header_2_0
    return *read_header(stream), stream.tell()


def _validate(model: type[_Body], data: object) -> _Body:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid_request(error) from None
