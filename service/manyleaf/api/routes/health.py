"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from manyleaf.api.metrics import metrics_text
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.services import Shared

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def liveness() -> Health:
    """The process is answering. Needs no key."""
    return Health()


@router.get("/readyz", responses=documented(503))
async def readiness(services: Shared) -> Health:
    """Every aliased version is in memory, or was found damaged. Needs no key."""
    if not services.ready.is_set():
        raise Refusal(503, "models are still loading; try again shortly")
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(services: Shared) -> PlainTextResponse:
    """Prometheus text."""
    return PlainTextResponse(metrics_text(services), media_type=CONTENT_TYPE_PLAIN_0_0_4)
