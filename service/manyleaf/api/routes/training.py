"""POST /train, and the jobs that it makes."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from manyleaf.api.bodies import INLINE_BYTES, has_form, read_body
from manyleaf.api.decoding import GZIP_MAGIC, parse_fields, parse_training
from manyleaf.api.openapi import TRAIN_BODY
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.requests import TrainOrder
from manyleaf.api.services import Services, Shared
from manyleaf.api.uploads import Arrivals, arriving, receive_form
from manyleaf.jobs.job import Job, Recipe
from manyleaf.tables.options import DataOptions

PATH = "/train"
# The form's files, and the field that each stands in for.
FILES = {"file": "dataset", "validation_file": "validation_dataset"}

router = APIRouter(tags=["training"])
JobId = Annotated[str, Path(alias="id")]


@router.post(
    PATH,
    status_code=202,
    responses=documented(400, 404, 408, 413, 415, 422, 503),
    openapi_extra=TRAIN_BODY,
)
async def train(request: Request, response: Response, services: Shared) -> Job:
    """Queue a training job, and answer at once. Follow the job at `Location`."""
    async with arriving(services) as arrivals:
        if has_form(request.scope):
            await receive_form(request, services, arrivals, FILES)
            order = parse_fields(TrainOrder, arrivals.fields)
        else:
            order = await _receive_json(request, services, arrivals)
        job = await _submit(order, services, arrivals)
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


async def _receive_json(request: Request, services: Services, arrivals: Arrivals) -> TrainOrder:
    if request.headers.get("content-type", "").lower().startswith("text/csv"):
        raise Refusal(415, "send JSON or multipart/form-data; a bare file goes to POST /datasets")
    receive = services.within_body_limit(request.scope, request.receive)
    async with services.large_bodies:
        body = await read_body(receive)
        if len(body) <= INLINE_BYTES and not body.startswith(GZIP_MAGIC):
            order = parse_training(body, services.settings)
        else:
            order = await services.inspectors.training_order(body)
        if order.dataset is None:
            await asyncio.to_thread(arrivals.add, "rows", body)
        return order


async def _submit(order: TrainOrder, services: Services, arrivals: Arrivals) -> Job:
    table, validation = [await _dataset(order, file, services, arrivals) for file in FILES]
    if table or validation:
        # Rows in the request were checked as it was parsed.
        paths = [services.datasets.path(key) if key else None for key in (table, validation)]
        await services.inspectors.check_columns(order, *paths)
    if "rows" in arrivals.files:
        table = arrivals.files["rows"].id
    if table is None:
        raise Refusal(422, "file: this is required, unless dataset is given", field="file")
    # An alias may move before the job starts.
    base = None if order.init_model is None else services.catalog.resolve(order.init_model)
    recipe = Recipe(
        init_model=f"{base.model}@{base.number}" if base else None,
        targets=order.targets,
        options=DataOptions(**order.model_dump(include=set(DataOptions.model_fields))),
        params=order.params.model_dump(exclude_unset=True),
    )
    submit = services.runner.submit
    return await asyncio.to_thread(submit, order.model, order.promote, recipe, table, validation)


async def _dataset(
    order: TrainOrder, file: str, services: Services, arrivals: Arrivals
) -> str | None:
    """The id of the data set that came as this file, or that the order names in its place."""
    named, upload = getattr(order, FILES[file]), arrivals.files.get(file)
    if named is None:
        return upload.id if upload else None
    if upload:
        raise Refusal(422, f"{file} and {FILES[file]} are both given; keep one", field=file)
    return (await asyncio.to_thread(services.datasets.get, named)).id
