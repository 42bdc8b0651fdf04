"""Jobs that run stored versions over a data set."""

from fastapi import APIRouter, Response

from manyleaf.api.problems import Refusal, documented
from manyleaf.api.receipts import IdempotencyKey, accepted, receipt_for
from manyleaf.api.requests import CompareRequest, ScoreRequest
from manyleaf.api.services import Shared
from manyleaf.jobs.job import Job
from manyleaf.jobs.tasks import CompareTask, ScoreTask
from manyleaf.tables.options import DataOptions, ReadOptions

router = APIRouter(tags=["jobs"], responses=documented(400, 404, 408, 413, 422, 429))


@router.post("/score", status_code=202)
def score(
    order: ScoreRequest,
    response: Response,
    services: Shared,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Predict every row of a data set. The file is then at /jobs/{id}/result."""
    if order.format == "npy" and order.keep:
        raise Refusal(422, "keep: .npy holds only predictions; use another format", field="keep")
    receipt = receipt_for(idempotency_key, "score", order.model_dump(mode="json"))
    if (job := services.jobs.made_for(receipt)) is None:
        version, dataset = (
            services.registry.resolve(order.model),
            services.datasets.get(order.dataset),
        )
        task = ScoreTask(
            model=str(version),
            options=ReadOptions(**order.model_dump(include=set(ReadOptions.model_fields))),
            format=order.format,
            keep=list(dict.fromkeys(order.keep)),
            coverage=order.coverage,
        )
        job = services.jobs.add(version.model, task, dataset.id, None, receipt)
    return accepted(job, response)


@router.post("/compare", status_code=202)
def compare(
    order: CompareRequest,
    response: Response,
    services: Shared,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Score two versions on the same rows. The job then has a `comparison`."""
    receipt = receipt_for(idempotency_key, "compare", order.model_dump(mode="json"))
    if (job := services.jobs.made_for(receipt)) is None:
        versions = [services.registry.resolve(reference) for reference in order.models]
        task = CompareTask(
            models=list(map(str, versions)),
            options=DataOptions(**order.model_dump(include=set(DataOptions.model_fields))),
            new_rows_only=order.new_rows_only,
        )
        dataset = services.datasets.get(order.dataset)
        job = services.jobs.add(versions[0].model, task, dataset.id, None, receipt)
    return accepted(job, response)
