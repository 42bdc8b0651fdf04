"""Listing, following, cancelling and deleting jobs."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Header, Path, Query, Response
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ConfigDict, Field

from manyleaf.api.copies import Copies
from manyleaf.api.encoding import JSON, NPY, TABLE_TYPES
from manyleaf.api.openapi import RESULT_FILE
from manyleaf.api.problems import documented
from manyleaf.api.requests import ModelName
from manyleaf.api.services import Services, Shared
from manyleaf.jobs.job import CurvePoint, Job, Status, pause_between_looks
from manyleaf.jobs.tasks import InspectTask, Kind, ScoreTask
from manyleaf.store.errors import ConflictError, NotFoundError, StorageError

_LONGEST_PAUSE_SECONDS = 0.2
_POINTS_AT_ONCE = 200
_MEDIA_TYPES = {format_: name for name, format_ in TABLE_TYPES.items()} | {"json": JSON, "npy": NPY}

router = APIRouter(prefix="/jobs", tags=["jobs"], responses=documented(404, 422))
JobId = Annotated[str, Path(alias="id")]


class JobFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: list[Status] = []
    kind: list[Kind] = []
    model: list[ModelName] = []
    limit: int = Field(default=100, ge=1, le=1000)
    before: int | None = Field(default=None, ge=1, lt=2**63, description="From the Link header.")


@router.get("")
def list_jobs(
    query: Annotated[JobFilter, Query()], response: Response, services: Shared
) -> list[Job]:
    """Newest first. If there are more, the header Link leads to them."""
    filters = query.model_dump(include={"status", "kind", "model"})
    found, before = services.jobs.page(filters, query.limit, query.before)
    if before is not None:
        following = urlencode(query.model_dump() | {"before": before}, doseq=True)
        response.headers["Link"] = f'</jobs?{following}>; rel="next"'
    return found


@router.get("/{id}")
def get_job(job_id: JobId, services: Shared) -> Job:
    job = services.jobs.get(job_id)
    # Whoever learns of a promotion here finds it made, at least in this worker.
    if job.version is not None and job.version == job.live_version and services.ready.is_set():
        services.catalog.refresh()
    return job


async def _stream_place(job_id: JobId, services: Shared) -> AsyncIterator[None]:
    """A refusal has to come before the stream's headers."""
    await asyncio.to_thread(services.jobs.get, job_id)
    with services.streams:
        yield


@router.get(
    "/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_stream_place)]
)
async def follow_job(
    job_id: JobId, services: Shared, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `job` whenever the job changes, and `curve` for each point of its curves.
    The last is the ended job."""
    shown, began = None, time.monotonic()
    with suppress(NotFoundError, StorageError):
        while not services.stopping.is_set():
            job, points = await asyncio.to_thread(_news, services, job_id, last_event_id)
            for last_event_id, point in points:
                yield ServerSentEvent(event="curve", id=str(last_event_id), data=point)
            if len(points) == _POINTS_AT_ONCE:
                continue
            if job != shown:
                yield ServerSentEvent(event="job", data=(shown := job))
            if job.finished_at:
                return
            await asyncio.sleep(
                pause_between_looks(time.monotonic() - began, _LONGEST_PAUSE_SECONDS)
            )


def _news(services: Services, job_id: str, after: int) -> tuple[Job, list[tuple[int, CurvePoint]]]:
    # In this order, so that an ended job comes with all its points.
    return get_job(job_id, services), services.jobs.points(job_id, after, _POINTS_AT_ONCE)


@router.get(
    "/{id}/result",
    response_class=FileResponse,
    responses={200: {"content": RESULT_FILE}, **documented(409)},
)
def download_result(job_id: JobId, services: Shared, copies: Copies) -> FileResponse:
    """The file of a scoring or inspecting job that has succeeded."""
    job = services.jobs.get(job_id)
    if not isinstance(job.task, ScoreTask | InspectTask):
        raise NotFoundError(f"a {job.kind} job has no file; only /score and /inspect make one")
    if job.status != "succeeded":
        raise ConflictError(f"the job's status is {job.status}; only one that succeeded has a file")
    path = copies.of(services.repository.results[job.id])
    name = f"{job.model}-{job.id}.{job.task.format}"
    return FileResponse(path, media_type=_MEDIA_TYPES[job.task.format], filename=name)


@router.post("/{id}/cancel")
def cancel_job(job_id: JobId, services: Shared) -> Job:
    """Stop a queued or running job. One that has already ended is returned as it is."""
    services.jobs.finish(services.jobs.get(job_id).id, "cancelled", result=None)
    with suppress(StorageError):
        services.datasets.sweep()
    return get_job(job_id, services)


@router.delete("/{id}", status_code=204, responses=documented(409))
def delete_job(job_id: JobId, services: Shared) -> None:
    """Forget a job that has ended, with its file. The version that it made stays."""
    services.cleanup.delete(job_id)
