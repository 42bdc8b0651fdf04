"""POST /train"""

import asyncio

from fastapi import APIRouter, Request, Response

from manyleaf.api.bodies import GZIP_MAGIC, INLINE_BYTES, has_form, read_body
from manyleaf.api.copies import Copies
from manyleaf.api.decoding import parse_training
from manyleaf.api.fields import parse_fields
from manyleaf.api.openapi import TRAIN_BODY
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.receipts import IdempotencyKey, accepted, receipt_for
from manyleaf.api.recipes import check_partitioned, training_task
from manyleaf.api.requests import TrainOrder
from manyleaf.api.services import Services, Shared
from manyleaf.api.uploads import Arrivals, arriving, receive_form
from manyleaf.jobs.job import Job
from manyleaf.jobs.records import Receipt
from manyleaf.store.errors import UnavailableError

# The form's files, and the field that each stands in for.
FILES = {"file": "dataset", "validation_file": "validation_dataset"}

router = APIRouter(tags=["jobs"])


@router.post(
    "/train",
    status_code=202,
    responses=documented(400, 404, 408, 413, 415, 422, 429),
    openapi_extra=TRAIN_BODY,
)
async def train(
    request: Request,
    response: Response,
    services: Shared,
    copies: Copies,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Queue a training job, and answer at once. Follow the job at `Location`."""
    if idempotency_key is None:
        # Before a long upload. A repeat is answered even when the queue is full.
        await asyncio.to_thread(services.jobs.check_room)
    async with arriving(services) as arrivals:
        if has_form(request.scope):
            await receive_form(request, services, arrivals, FILES)
            order = parse_fields(TrainOrder, arrivals.fields)
        else:
            order = await _receive_json(request, services, arrivals)
        asked = order.model_dump(
            mode="json", include=set(TrainOrder.model_fields), exclude_unset=True
        )
        receipt = receipt_for(idempotency_key, "train", asked, arrivals.digests())
        job = await asyncio.to_thread(services.jobs.made_for, receipt)
        return accepted(job or await _submit(order, services, arrivals, copies, receipt), response)


async def _receive_json(request: Request, services: Services, arrivals: Arrivals) -> TrainOrder:
    if request.headers.get("content-type", "").lower().startswith("text/csv"):
        raise Refusal(415, "send JSON or multipart/form-data; a bare file goes to POST /datasets")
    receive = services.within_limit(request.scope, request.receive)
    async with services.large_bodies:
        body = await read_body(receive)
        if len(body) <= INLINE_BYTES and not body.startswith(GZIP_MAGIC):
            order = parse_training(body, services.settings)
        else:
            order = await services.inspectors.training_order(body)
        if order.dataset is None:
            await asyncio.to_thread(arrivals.add, "rows", body)
        return order


async def _submit(
    order: TrainOrder, services: Services, arrivals: Arrivals, copies: Copies, receipt: Receipt
) -> Job:
    name, task, like = await asyncio.to_thread(training_task, order, services.registry)
    table, validation = [await _dataset(order, file, services, arrivals) for file in FILES]
    rows = arrivals.files["rows"].id if "rows" in arrivals.files else None
    # Rows in the request were checked as it was parsed, if it named its own columns.
    unchecked = table or (rows if order.like else None), validation
    if order.partitioned:
        # Its request is kept in the place of a table.
        if rows is None:
            raise Refusal(422, "partitioned: send it as JSON, with no table", field="partitioned")
        check_partitioned(task, services.settings)
    elif any(unchecked):
        arrived = {own.id: own.draft.path for own in arrivals.files.values()}
        try:
            paths = [
                arrived.get(key) or await asyncio.to_thread(copies.of, services.datasets.file(key))
                if key
                else None
                for key in unchecked
            ]
            await services.inspectors.check_columns(task, *paths)
        except Refusal, UnavailableError:
            # A data set may have been deleted meanwhile.
            for file in FILES:
                await _dataset(order, file, services, arrivals)
            raise
    if (table := table or rows) is None:
        raise Refusal(422, "file: this is required, unless dataset is given", field="file")
    return await asyncio.to_thread(services.jobs.add, name, task, table, validation, receipt, like)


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
