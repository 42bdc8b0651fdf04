"""JSON bodies to the requests that they spell."""

import re
from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from manyleaf.api.bodies import INLINE_BYTES
from manyleaf.api.bulk_json import BULK_BYTES, parse_bulk
from manyleaf.api.problems import Refusal, invalid_request, validated
from manyleaf.api.requests import ExplainRequest, PredictRequest, TrainOrder, TrainRequest
from manyleaf.tables.json_checks import check_json
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import show
from manyleaf.tables.roles import assign_roles
from manyleaf.tables.row_shapes import first_row_names
from manyleaf.tables.rows import Rows

_JSON_START = re.compile(rb"\s*[{\[]")
_OBJECT_START = re.compile(rb"\s*{")
_WITH_ROWS = re.compile(rb'\s*{.*?"rows"\s*:\s*\[', re.DOTALL)
_check_prediction = TypeAdapter(PredictRequest).validator.validate_python


def parse_json(text: bytes | str, place: str = "the body") -> Any:
    try:
        # Slower than orjson, but it takes the bare NaN that Python clients send.
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, f"{place} is not valid JSON: {error}") from None


def parse_prediction(
    body: bytes, in_query: str | None, max_depth: int
) -> tuple[str, Rows, list[str] | None] | None:
    """The model's reference, the rows and their columns. None for a file to the query's model."""
    if in_query is not None and not _OBJECT_START.match(body):
        return None
    bulk = parse_bulk(body) if len(body) >= BULK_BYTES else None
    try:
        document = orjson.loads(body) if bulk is None else bulk.fields
    except orjson.JSONDecodeError:
        try:
            document = parse_json(body)
        except Refusal:
            if in_query is not None:
                return None
            if _JSON_START.match(body):
                raise
            raise _unnamed() from None
    if type(document) is list:
        raise _unnamed()
    if bulk is None and in_query is None and type(document) is dict and len(document) == 2:
        # The usual request, for which the validator below would take as long as the parse.
        named, rows = document.get("model"), document.get("rows")
        if type(named) is str and type(rows) is list:
            check_json(body, document, rows, max_depth)
            return named, rows, None
    # One line of JSON Lines is an object too.
    if in_query is not None and type(document.get("rows")) is not list:
        return None
    try:
        request: PredictRequest = _check_prediction(document)
    except ValidationError as error:
        raise invalid_request(error) from None
    if bulk is None:
        check_json(body, document, document["rows"], max_depth)
    reference = request.get("model")
    if reference is None:
        reference = in_query
    if reference is None:
        raise _unnamed()
    if in_query is not None and in_query != reference:
        detail = f"the body names {show(reference)} but ?model= names {show(in_query)}"
        raise Refusal(422, f"{detail}; keep one", field="model")
    return reference, request["rows"] if bulk is None else bulk.matrix, request.get("columns")


def parse_explanation(
    body: bytes, in_query: Mapping[str, Any], max_depth: int
) -> ExplainRequest | None:
    """None for a file to the query's model."""
    if "model" in in_query and not _WITH_ROWS.match(body):
        return None
    if len(body) > INLINE_BYTES:
        detail = f"JSON for /explain is over the limit of {INLINE_BYTES:,} bytes"
        raise Refusal(413, f"{detail}; send fewer rows at once, or a file")
    if not _OBJECT_START.match(body):
        raise _unnamed("/explain")
    document = parse_json(body)
    for name in document.keys() & in_query.keys():
        if document[name] != in_query[name]:
            raise Refusal(422, f"{name}: the body and the query differ; keep one", field=name)
    request = validated(ExplainRequest, {**in_query, **document})
    check_json(body, document, document["rows"], max_depth)
    if request.model is None:
        raise _unnamed("/explain")
    return request


def parse_what_if(text: str) -> Any:
    return validated(ExplainRequest, {"rows": [], "values": parse_json(text, "values")}).values


def parse_array(body: bytes, max_depth: int) -> list[Any] | None:
    """The rows of a body that is a bare JSON array."""
    try:
        rows = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    if type(rows) is not list:
        return None
    check_json(body, rows, rows, max_depth)
    return rows


def parse_training(body: bytes, limits: Limits) -> TrainOrder:
    """Checks all but the cells, which the job reads."""
    document = parse_json(body)
    request = validated(TrainRequest, document)
    rows = request.rows
    if [rows, request.dataset, request.partitioned].count(None) != 2:
        detail = "give the table once: as rows, or as dataset, the id from POST /datasets"
        raise Refusal(422, detail, field="rows")
    if rows is not None:
        check_json(body, document, document["rows"], limits.max_json_depth)
        names = first_row_names(rows, request.columns)
        limits.check_shape(len(rows), len(names))
        if request.like is None and request.targets:
            assign_roles(names, request.targets, request)
    return request


def _unnamed(path: str = "/predict") -> Refusal:
    detail = f'name the model: {path}?model=name, or "model" beside "rows" in a JSON object'
    return Refusal(422, detail, field="model")
