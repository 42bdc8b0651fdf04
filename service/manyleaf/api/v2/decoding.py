"""An inference request to a model's inputs."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import orjson
import simdjson
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from manyleaf.api.bulk_json import BULK_BYTES
from manyleaf.api.decoding import parse_json
from manyleaf.api.problems import Refusal, invalid_request
from manyleaf.api.v2.messages import InferRequest, Input
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.messages import show
from manyleaf.tables.names import check_names, check_width, positions_of
from manyleaf.tables.rows import RowReader
from manyleaf.tables.schema import Schema

_DTYPES = {
    "BOOL": np.dtype(bool),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
_NUMBERS = {float, int, type(None)}
_check_request = TypeAdapter(InferRequest).validator.validate_python


def parse_header(header: bytes) -> InferRequest:
    document = _in_bulk(header) if len(header) >= BULK_BYTES else None
    if document is None:
        try:
            document = orjson.loads(header)
        except orjson.JSONDecodeError:
            document = parse_json(header)
    try:
        request: InferRequest = _check_request(document)
    except ValidationError as error:
        raise invalid_request(error) from None
    return request


def _in_bulk(header: bytes) -> dict[str, Any] | None:
    """With no Python object for each float. Any other request is left to the general parser."""

    def plain(value: Any) -> Any:
        if isinstance(value, simdjson.Array):
            return value.as_list()
        return value.as_dict() if isinstance(value, simdjson.Object) else value

    try:
        document: Any = simdjson.Parser().parse(header)
        fields = {key: plain(document[key]) for key in document if key != "inputs"}
        fields["inputs"] = []
        for tensor in document["inputs"]:
            own = {key: plain(tensor[key]) for key in tensor if key != "data"}
            data = tensor["data"]
            # as_buffer would round large integers, and flatten ragged rows.
            if own["datatype"].startswith("FP"):
                own["data"] = np.frombuffer(data.as_buffer(of_type="d"))
            else:
                own["data"] = data.as_list()
            if len(own["data"]) != len(data):
                return None
            fields["inputs"].append(own)
    except ValueError, TypeError, LookupError, AttributeError, RuntimeError:
        return None
    return fields


def is_plain(request: InferRequest, schema: Schema) -> bool:
    """Whether its cells reach the model without passing through Python one by one."""
    return schema.plain and not any(
        own["datatype"] in ("BYTES", "BOOL") for own in request["inputs"]
    )


def matrix_of(
    request: InferRequest,
    rest: memoryview,
    schema: Schema,
    reader: RowReader,
    unseen: dict[str, int],
) -> NDArray[Any]:
    """`rest` follows the header, and holds the binary tensors."""
    inputs, wanted = request["inputs"], schema.feature_names
    tensors = list(_tensors(inputs, rest))
    first = tensors[0]
    if len(inputs) == 1 and not (inputs[0]["name"] in wanted and first.size == len(first)):
        matrix = (
            first.reshape(-1, 1) if len(wanted) == 1 and first.ndim == 1 else np.atleast_2d(first)
        )
        check_width(matrix.shape[1], wanted, "feature")
        if matrix.dtype.kind in "fiu":
            return feature_matrix(matrix, schema, unseen)
        return reader.matrix(matrix.tolist(), None, unseen)
    names = [own["name"] for own in inputs]
    check_names(names)
    columns = [tensors[at] for at in positions_of(wanted, names)]
    for name, column in zip(wanted, columns, strict=True):
        if column.shape not in ((len(columns[0]),), (len(columns[0]), 1)):
            raise _bad(name, f"its shape is {list(column.shape)}; give each input one value a row")
    return reader.matrix_of_columns([own.ravel() for own in columns], unseen)


def _tensors(inputs: list[Input], rest: memoryview) -> Iterator[NDArray[Any]]:
    for tensor in inputs:
        name, shape = tensor["name"], tensor["shape"] or [1]
        if (size := (tensor.get("parameters") or {}).get("binary_data_size")) is None:
            cells = _from_json(tensor)
        elif size > len(rest):
            raise _bad(name, f"it has {size:,} bytes, but the body has only {len(rest):,} more")
        else:
            cells, rest = _from_bytes(tensor, rest[:size]), rest[size:]
        if cells.size != prod(shape) or (cells.ndim > 1 and list(cells.shape) != shape):
            raise _bad(name, f"its shape is {shape}, but its data has {list(cells.shape)}")
        yield cells.reshape(shape)
    if len(rest):
        raise Refusal(
            422, f"the body has {len(rest):,} bytes that no input's binary_data_size counts"
        )


def _from_json(tensor: Input) -> NDArray[Any]:
    data, dtype = tensor.get("data"), _DTYPES.get(tensor["datatype"])
    if not isinstance(data, list | np.ndarray):
        raise _bad(tensor["name"], "give data as an array, or the parameter binary_data_size")
    if isinstance(data, list):
        shape, types = [len(data)], set(map(type, data))
        if types == {list} and len(widths := set(map(len, data))) == 1:
            data, shape = [cell for row in data for cell in row], [*shape, *widths]
            types = set(map(type, data))
        if dtype is not None and dtype.kind == "f" and types <= _NUMBERS:
            try:
                data = np.array(data, np.float64).reshape(shape)
            except OverflowError:
                raise _bad(tensor["name"], "a number is too large for a float") from None
        else:
            # The model's own reader takes these, and names any cell that it cannot.
            return np.fromiter(data, object, len(data)).reshape(shape)
    return data if dtype == np.float64 else _rounded(data, dtype)


@np.errstate(over="ignore")
def _rounded(numbers: NDArray[np.float64], dtype: Any) -> NDArray[Any]:
    return numbers.astype(dtype)


def _from_bytes(tensor: Input, data: memoryview) -> NDArray[Any]:
    if (dtype := _DTYPES.get(tensor["datatype"])) is not None:
        if len(data) % dtype.itemsize:
            raise _bad(tensor["name"], f"{len(data):,} bytes are not whole {tensor['datatype']}s")
        return np.frombuffer(data, dtype)
    texts, start = [], 0
    try:
        while start < len(data):
            end = start + 4 + int.from_bytes(data[start : start + 4], "little")
            if end > len(data):
                raise _bad(tensor["name"], "a string's length reaches past the tensor's end")
            texts.append(str(data[start + 4 : end], "utf-8"))
            start = end
    except UnicodeDecodeError:
        raise _bad(
            tensor["name"], f"string {len(texts) + 1:,} is not UTF-8; encode it so"
        ) from None
    return np.array(texts, object)


def _bad(name: str, problem: str) -> Refusal:
    return Refusal(422, f"input {show(name)}: {problem}", field="inputs")
