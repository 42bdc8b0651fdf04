"""Assembles the ASGI application: the guard, then /predict or FastAPI."""

import re
from collections.abc import Awaitable
from contextlib import nullcontext
from functools import cache, partial
from time import perf_counter

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from manyleaf.api.bodies import limited
from manyleaf.api.guard import Guard
from manyleaf.api.observing import HEALTH_PATHS, observed
from manyleaf.api.openapi import describe
from manyleaf.api.problems import Refusal, refusal_for
from manyleaf.api.routes import (
    console,
    datasets,
    explain,
    health,
    insight,
    jobs,
    models,
    predict,
    scoring,
    training,
    versions,
)
from manyleaf.api.services import Services
from manyleaf.api.tally import UNKNOWN_ROUTE
from manyleaf.api.v2 import routes as v2
from manyleaf.api.v2.messages import MODEL_PATHS
from manyleaf.errors import ManyleafError

# For every route but those that take tables and models, which have limits of their own.
SMALL_BODY_BYTES = 64 << 10
_TAKES_FILES = re.compile(r"/train|/explain|/datasets|/models/[^/]+/versions")
# These must answer most of all under overload.
_ALWAYS_ADMITTED = HEALTH_PATHS | {"/metrics"}


def create_app(services: Services) -> ASGIApp:
    api = create_api(services)
    services.tally.add_routes(route.path for route in iter_route_contexts(api.routes) if route.path)
    return Guard(_Front(api, services), services.settings, services.tally)


def create_api(services: Services) -> FastAPI:
    """Every route, with no guard."""
    api = FastAPI(
        title="manyleaf",
        summary="Train multi-output boosted trees, and predict every target at once.",
        version="1",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Its purpose is to stop other sites' forms, which the guard refuses already.
        strict_content_type=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.services = services
    # _Front answers these first. Here they get their metrics, and a 405 for other methods.
    api.router.add_route(predict.PATH, predict.Predict(services), methods=["POST"])  # type: ignore[arg-type]
    for path in MODEL_PATHS:
        api.router.add_route(f"{path}/infer", v2.Infer(services), methods=["POST"])  # type: ignore[arg-type]
    for routes in (
        explain,
        datasets,
        training,
        scoring,
        jobs,
        models,
        versions,
        insight,
        v2,
        health,
        console,
    ):
        api.include_router(routes.router)
    for kind in (HTTPException, RequestValidationError, ManyleafError, ClientDisconnect, Exception):
        api.add_exception_handler(kind, _answer_error)
    keyed = services.settings.api_key is not None
    api.openapi = cache(partial(describe, api, keyed=keyed))  # type: ignore[method-assign]
    return api


async def _answer_error(request: Request, error: Exception) -> Response:
    return refusal_for(error).response(request.scope)


class _Front:
    """Takes predictions past FastAPI's middleware and routing, and measures all other requests."""

    def __init__(self, api: FastAPI, services: Services) -> None:
        self._api = api
        self._predict, self._infer = predict.Predict(services), v2.Infer(services)
        self._tally = services.tally
        self._requests = services.requests
        self._timeout = services.settings.body_timeout_seconds

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["path"] == predict.PATH and scope["method"] == "POST":
            return self._predict(scope, receive, send)
        if scope["method"] == "POST" and v2.INFER_PATH(scope["path"]):
            return self._infer(scope, receive, send)
        return observed(self._measured, self._tally, scope, receive, send)

    async def _measured(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        try:
            if not _TAKES_FILES.fullmatch(scope["path"]):
                remedy = "only /datasets, /train, /predict and /explain take tables"
                receive = limited(scope, receive, SMALL_BODY_BYTES, remedy, self._timeout)
            with nullcontext() if scope["path"] in _ALWAYS_ADMITTED else self._requests:
                await self._api(scope, receive, send)
        except Refusal as refusal:
            await refusal.response(scope)(scope, receive, send)
        except Exception:
            # Starlette raises again what _answer_error has already logged and answered.
            pass
        finally:
            route = getattr(scope.get("route"), "path", UNKNOWN_ROUTE)
            self._tally.routes[route].add(perf_counter() - started)
