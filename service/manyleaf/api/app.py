"""Assembles the ASGI application: the guard, then /predict or FastAPI."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import cache, partial
from time import perf_counter

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from manyleaf.api.bodies import limited
from manyleaf.api.guard import Guard
from manyleaf.api.metrics import UNKNOWN_ROUTE
from manyleaf.api.openapi import describe
from manyleaf.api.problems import Refusal, refusal_for
from manyleaf.api.routes import datasets, health, models, predict, training
from manyleaf.api.services import Services
from manyleaf.errors import ManyleafError

# For every route but /datasets, /train and /predict, which have limits of their own.
SMALL_BODY_BYTES = 64 << 10


def create_app(services: Services) -> ASGIApp:
    hot_path = predict.Predict(services)
    api = create_api(services, hot_path)
    services.metrics.add_routes(
        route.path for route in iter_route_contexts(api.routes) if route.path
    )
    return Guard(_Front(api, hot_path, services), services.settings.api_key, services.metrics)


def create_api(services: Services, hot_path: ASGIApp) -> FastAPI:
    """Every route, with no guard."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        services.start()
        yield
        await asyncio.to_thread(services.stop)

    api = FastAPI(
        title="manyleaf",
        summary="Train multi-output boosted trees, and predict every target at once.",
        version="1",
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        redirect_slashes=False,
        # Its purpose is to stop other sites' forms, which the guard refuses already.
        strict_content_type=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.services = services
    api.router.add_route(predict.PATH, hot_path, methods=["POST"])  # type: ignore[arg-type]
    for routes in (datasets, training, models, health):
        api.include_router(routes.router)
    for kind in (HTTPException, RequestValidationError, ManyleafError, ClientDisconnect, Exception):
        api.add_exception_handler(kind, _answer_error)
    keyed = services.settings.api_key is not None
    api.openapi = cache(partial(describe, api, keyed=keyed))  # type: ignore[method-assign]
    return api


async def _answer_error(_: Request, error: Exception) -> Response:
    return refusal_for(error).response()


class _Front:
    """Takes /predict past FastAPI's middleware and routing, and measures all other requests."""

    def __init__(self, api: FastAPI, hot_path: ASGIApp, services: Services) -> None:
        self._api = api
        self._hot_path = hot_path
        self._metrics = services.metrics
        self._timeout = services.settings.body_timeout_seconds

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http":
            return self._api(scope, receive, send)
        if scope["path"] == predict.PATH and scope["method"] == "POST":
            return self._hot_path(scope, receive, send)
        return self._measured(scope, receive, send)

    async def _measured(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_count(message: Message) -> None:
            if message.get("status", 0) >= 400:
                self._metrics.count_error(message["status"])
            await send(message)

        started = perf_counter()
        try:
            if scope["path"] not in (training.PATH, datasets.PATH):
                remedy = "only /datasets, /train and /predict take tables"
                receive = limited(scope, receive, SMALL_BODY_BYTES, remedy, self._timeout)
            await self._api(scope, receive, send_and_count)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send_and_count)
        except Exception:
            # Starlette raises again what _answer_error has already logged and answered.
            pass
        finally:
            route = getattr(scope.get("route"), "path", UNKNOWN_ROUTE)
            self._metrics.routes[route].add(perf_counter() - started)
