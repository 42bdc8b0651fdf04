"""The outermost layer: decides who may reach any route."""

import hmac
import inspect
import re
from collections.abc import Awaitable
from functools import lru_cache

from pydantic import SecretStr
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from manyleaf.api.observing import HEALTH_PATHS, observed
from manyleaf.api.problems import Refusal, is_v2
from manyleaf.api.settings import Settings
from manyleaf.api.tally import Tally

PREDICT_KEY_ROUTES = frozenset({("POST", "/predict"), ("GET", "/metrics")})

_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via")
_REMEDY = "set MANYLEAF_API_KEY on the server to allow that"
# It answers ASGI's lifespan messages, and closes every WebSocket.
_NO_ROUTES = Router()


class Guard:
    """With a key, a request must carry it. Without one, it must come from this machine.

    A browser on this machine also acts for other sites. It names them in Origin, or in Host when
    their DNS points at loopback, so both are checked.
    """

    def __init__(self, app: ASGIApp, settings: Settings, tally: Tally) -> None:
        self.app = app
        self._key, self._predict_key = map(_secret, (settings.api_key, settings.predict_key))
        self._check = self._check_key if self._key else _check_local
        self._tally = tally

    # Servers take any other callable for ASGI 2, and `async def` would cost each request a frame.
    @inspect.markcoroutinefunction
    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http":
            return _NO_ROUTES(scope, receive, send)
        if scope["path"] not in HEALTH_PATHS:
            refusal = self._check(scope)
            if refusal is not None:
                return observed(refusal.response(scope), self._tally, scope, receive, send)
        return self.app(scope, receive, send)

    def _check_key(self, scope: Scope) -> Refusal | None:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and (token := token.strip()):
            if hmac.compare_digest(token, self._key):
                return None
            if hmac.compare_digest(token, self._predict_key):
                if (scope["method"], scope["path"]) in PREDICT_KEY_ROUTES or is_v2(scope["path"]):
                    return None
                return Refusal(403, "this key may only predict and read metrics; use the full one")
        # A browser cannot send the key until the page that asks for it has loaded.
        if scope["method"] == "GET" and (
            scope["path"] == "/" or scope["path"].startswith("/console/")
        ):
            return None
        detail = 'send the server\'s key in the header "Authorization: Bearer <key>"'
        return Refusal(401, detail, {"WWW-Authenticate": "Bearer"})


def _secret(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""


def _check_local(scope: Scope) -> Refusal | None:
    host = origin = None
    for name, value in scope["headers"]:
        if name == b"host":
            host = value if host is None else b""
        elif name == b"origin":
            origin = value if origin is None else b""
        elif name.startswith(_PROXY_HEADERS):
            return Refusal(403, f"the request came through a proxy; {_REMEDY}")
    if host is None or not _is_loopback(host):
        return Refusal(403, f"Host is not localhost or a loopback address; {_REMEDY}")
    if origin is not None and origin != b"http://" + host:
        return Refusal(403, f"the request came from another site's page; {_REMEDY}")
    return None


@lru_cache(maxsize=16)
def _is_loopback(host: bytes) -> bool:
    return _LOOPBACK_HOST.fullmatch(host) is not None
