"""POST /train, and the jobs that it makes."""

import io
from typing import Annotated, BinaryIO, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from manyleaf.api.bodies import INLINE_BYTES, limited, read_body
from manyleaf.api.decoding import body_format, parse_training, parse_upload
from manyleaf.api.openapi import TRAIN_BODY
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.requests import TrainOrder
from manyleaf.api.services import Services, Shared
from manyleaf.jobs.job import Job, Recipe
from manyleaf.tables.options import DataOptions

PATH = "/train"
# An upload's file goes to disk, but its other fields stay in memory.
MAX_FIELDS = 20_000
MAX_FIELD_BYTES = 16 << 10

router = APIRouter(tags=["training"])
JobId = Annotated[str, Path(alias="id")]


@router.post(
    PATH,
    status_code=202,
    responses=documented(400, 408, 413, 415, 422, 503),
    openapi_extra=TRAIN_BODY,
)
async def train(request: Request, response: Response, services: Shared) -> Job:
    """Queue a training job, and answer at once. Follow the job at `Location`."""
    match body_format(request.headers.get("content-type", "").encode("latin-1")):
        case "json":
            job = await _submit_rows(request, services)
        case "form":
            job = await _submit_upload(request, services)
        case _:
            raise Refusal(415, "send application/json, or a CSV file as multipart/form-data")
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.get("/jobs", responses=documented(422))
def list_jobs(services: Shared, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> list[Job]:
    """The latest jobs, newest first."""
    return services.jobs.latest(limit)


@router.get("/jobs/{id}", responses=documented(404, 422))
def get_job(job_id: JobId, services: Shared) -> Job:
    return services.jobs.get(job_id)


@router.post("/jobs/{id}/cancel", responses=documented(404, 422))
def cancel_job(job_id: JobId, services: Shared) -> Job:
    """Stop a queued or running job. One that has already ended is returned as it is."""
    return services.runner.cancel(job_id)


async def _submit_rows(request: Request, services: Services) -> Job:
    receive = services.within_body_limit(request.scope, request.receive)
    async with services.large_bodies:
        body = await read_body(receive)
        small = len(body) <= INLINE_BYTES
        order = parse_training(body) if small else await services.parsers.training_order(body)
        return await _submit(services, order, "json", io.BytesIO(body))


async def _submit_upload(request: Request, services: Services) -> Job:
    receive = limited(
        request.scope,
        request.receive,
        services.settings.max_upload_bytes,
        "send a smaller file, or raise MANYLEAF_MAX_UPLOAD_BYTES",
        services.settings.body_timeout_seconds,
    )
    upload = Request(request.scope, receive)
    async with upload.form(
        max_files=1, max_fields=MAX_FIELDS, max_part_size=MAX_FIELD_BYTES
    ) as form:
        order = parse_upload(form)
        return await _submit(services, order, "csv", order.file.file)


async def _submit(
    services: Services, order: TrainOrder, format_: Literal["json", "csv"], data: BinaryIO
) -> Job:
    recipe = Recipe(
        format=format_,
        targets=order.targets,
        options=DataOptions(**order.model_dump(include=set(DataOptions.model_fields))),
        params=order.params.model_dump(exclude_unset=True),
    )
    try:
        return await run_in_threadpool(
            services.runner.submit, order.model, order.promote, recipe, data
        )
    except OSError as error:
        raise Refusal(503, f"the server could not store the table: {error.strerror}") from error
