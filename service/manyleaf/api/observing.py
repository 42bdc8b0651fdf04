"""Gives a request its id, counts its error, and logs it. An answered prediction skips all this."""

import logging
import re
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from manyleaf.api.tally import UNKNOWN_ROUTE, Tally
from manyleaf.logs import fields, request_id
from manyleaf.store.files import new_key

REQUEST_ID = b"x-request-id"
HEALTH_PATHS = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})

_PLAIN_ID = re.compile(rb"[A-Za-z0-9._:/+=-]{1,128}")

log = logging.getLogger(__name__)


def request_id_of(scope: Scope) -> str:
    """The caller's own, if it is plain text."""
    given: bytes = dict(scope["headers"]).get(REQUEST_ID, b"")
    return given.decode() if _PLAIN_ID.fullmatch(given) else new_key()


async def observed(app: ASGIApp, tally: Tally, scope: Scope, receive: Receive, send: Send) -> None:
    async def send_with_id(message: Message) -> None:
        if (status := message.get("status")) is not None:
            message["headers"] = [*message["headers"], (REQUEST_ID, own_id.encode())]
            # A long start would otherwise look like a server that fails its requests.
            if status >= 400 and scope["path"] not in HEALTH_PATHS:
                tally.count_error(status)
            if status >= 400 or scope["method"] != "GET":
                _log(scope, status, tally, perf_counter() - started)
        await send(message)

    own_id, started = request_id_of(scope), perf_counter()
    before = request_id.set(own_id)
    try:
        await app(scope, receive, send_with_id)
    finally:
        # The connection's next request may start from a copy of this context.
        request_id.reset(before)


def _log(scope: Scope, status: int, tally: Tally, seconds: float) -> None:
    """Paths and queries can hold anything, so only the route's template is logged."""
    known = scope["path"] if scope["path"] in tally.routes else UNKNOWN_ROUTE
    entry = fields(
        method=scope["method"],
        route=getattr(scope.get("route"), "path", known),
        status=status,
        seconds=round(seconds, 6),
        client=(scope.get("client") or [None])[0],
    )
    log.log(logging.WARNING if status >= 500 else logging.INFO, "a request", extra=entry)
