"""Every error answer, as RFC 9457 problem JSON."""

import errno
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Scope

from manyleaf.errors import InputError, ModelFileError
from manyleaf.jobs.records import QueueFullError
from manyleaf.store.errors import ConflictError, NotFoundError, StorageError, UnavailableError
from manyleaf.tables.context import naming_setting
from manyleaf.tables.limits import LimitError
from manyleaf.tables.messages import PlacedError, show

MEDIA_TYPE = "application/problem+json"
# That protocol's clients read the key "error", and KServe's only under exactly this type.
V2_MEDIA_TYPE = "application/json"
LONGEST_DETAIL = 1000
LONGEST_NAME = 200

# status: (code, title, the errors from lower layers that it stands for)
KINDS: dict[int, tuple[str, str, tuple[type[Exception], ...]]] = {
    400: ("malformed", "The body cannot be read", (ClientDisconnect,)),
    401: ("unauthorized", "The API key is missing or wrong", ()),
    403: ("forbidden", "This caller may not make that request", ()),
    404: ("not-found", "Not found", (NotFoundError,)),
    405: ("wrong-method", "This path does not take that method", ()),
    406: ("not-acceptable", "No format in Accept is available", ()),
    408: ("timeout", "The body stopped arriving", ()),
    409: ("conflict", "The present state rules this out", (ConflictError,)),
    413: ("too-large", "The request is over a limit", (MemoryError,)),
    415: ("wrong-media-type", "This Content-Type or Content-Encoding is not supported", ()),
    422: ("invalid-input", "The input cannot be used", (InputError, ModelFileError)),
    429: ("queue-full", "Too many jobs are waiting", (QueueFullError,)),
    500: ("internal", "The server failed; its log has the cause", ()),
    503: ("unavailable", "Not able to serve this now", (UnavailableError, StorageError)),
}
_RETRY_AFTER_SECONDS = {429: "30", 503: "1"}


log = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str = Field(examples=["urn:manyleaf:invalid-input"])
    title: str
    status: int
    detail: str = Field(description="The place, the value and the remedy.")
    field: str | None = Field(default=None, description="The request field at fault.")
    row: int | None = Field(default=None, description="Counted from 1, without a header.")
    column: str | None = None


class Refusal(HTTPException):
    """Raised to answer with a problem."""

    def __init__(
        self,
        status: int,
        detail: str,
        headers: Mapping[str, str] | None = None,
        *,
        field: str | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        if status in _RETRY_AFTER_SECONDS:
            headers = {"Retry-After": _RETRY_AFTER_SECONDS[status]}
        super().__init__(status, detail, headers)
        code, title, _ = KINDS[status]
        self.problem = Problem(
            type=f"urn:manyleaf:{code}",
            title=title,
            status=status,
            detail=_clip(detail or title, LONGEST_DETAIL),
            field=field and _clip(field, LONGEST_NAME),
            row=row,
            column=column and _clip(column, LONGEST_NAME),
        )

    def response(self, scope: Scope) -> Response:
        body, media_type = self.problem.model_dump(exclude_none=True), MEDIA_TYPE
        if is_v2(scope["path"]):
            body, media_type = body | {"error": self.problem.detail}, V2_MEDIA_TYPE
        return Response(orjson.dumps(body), self.status_code, self.headers, media_type)


def is_v2(path: str) -> bool:
    return f"{path}/".startswith("/v2/")


def refusal_for(error: Exception, setting: str | None = None) -> Refusal:
    """`setting` is the one behind a limit, if that is not the limit itself."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException) and error.status_code in KINDS:
        hint = "; /openapi.json lists the routes" if error.status_code in (404, 405) else ""
        return Refusal(error.status_code, error.detail + hint, error.headers)
    if isinstance(error, RequestValidationError):
        # FastAPI starts each place with "body", "query" or "path".
        return _invalid([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
    if isinstance(error, LimitError):
        variable = f"MANYLEAF_{(setting or error.limit).upper()}"
        return Refusal(413, naming_setting(error, variable))
    if isinstance(error, PlacedError):
        return Refusal(422, str(error), row=error.row, column=error.column)
    for status, (_, _, causes) in KINDS.items():
        if isinstance(error, causes):
            return Refusal(status, str(error))
    log.error("a request failed", exc_info=error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Refusal(503, "the server's disk is full; delete data sets, versions or old jobs")
    return Refusal(500, "")


def invalid_request(error: ValidationError) -> Refusal:
    return _invalid(error.errors(include_url=False))


def validated[Fields: BaseModel](model: type[Fields], data: object) -> Fields:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid_request(error) from None


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's error answers, for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": KINDS[status][1], "content": content} for status in statuses}


def _invalid(faults: Sequence[Mapping[str, Any]]) -> Refusal:
    # A misspelt field also shows as a missing one; the misspelling says more.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    field = ".".join(map(str, fault["loc"]))
    match fault["type"]:
        case "json_invalid":
            return Refusal(400, f"the body is not valid JSON: {fault['ctx']['error']}")
        case "missing":
            problem = "this is required; add it"
        case "extra_forbidden":
            problem = "there is no such field; correct its name or remove it"
        case "value_error":
            problem = str(fault["ctx"]["error"])
        case "model_type" | "model_attributes_type" | "dict_type":
            problem = f"should be a JSON object, not {show(fault['input'])}"
        case _:
            problem = f"{fault['msg'].removeprefix('Input ')}, not {show(fault['input'])}"
    return Refusal(422, f"{field or 'the body'}: {problem}", field=field or None)


def _clip(text: str, longest: int) -> str:
    """Short and encodable, whatever part of a request it quotes."""
    text = text if len(text) <= longest else f"{text[:longest]}..."
    return text.encode(errors="backslashreplace").decode()
