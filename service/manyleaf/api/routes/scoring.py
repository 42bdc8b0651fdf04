"""Jobs that run stored versions over a data set."""

from collections.abc import Callable

from fastapi import APIRouter, Response

from manyleaf.api.problems import Refusal, documented
from manyleaf.api.receipts import IdempotencyKey, accepted, receipt_for
from manyleaf.api.requests import CompareRequest, InspectRequest, ScoreRequest
from manyleaf.api.services import Services, Shared
from manyleaf.jobs.job import Job
from manyleaf.jobs.tasks import CompareTask, InspectTask, ScoreTask, Task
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

    def task(models: list[str]) -> Task:
        keep = list(dict.fromkeys(order.keep))
        fields = order.model_dump(include={"format", "coverage"})
        return ScoreTask(model=models[0], options=_read_options(order), keep=keep, **fields)

    return accepted(_submit(order, [order.model], task, idempotency_key, services), response)


@router.post("/compare", status_code=202)
def compare(
    order: CompareRequest,
    response: Response,
    services: Shared,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Score two versions on the same rows. The job then has a `comparison`."""

    def task(models: list[str]) -> Task:
        options = DataOptions(**order.model_dump(include=set(DataOptions.model_fields)))
        return CompareTask(models=models, options=options, new_rows_only=order.new_rows_only)

    return accepted(_submit(order, order.models, task, idempotency_key, services), response)


@router.post("/inspect", status_code=202)
def inspect(
    order: InspectRequest,
    response: Response,
    services: Shared,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Measure importance and partial dependence on a data set. They are at /jobs/{id}/result."""

    def task(models: list[str]) -> Task:
        fields = order.model_dump(include={"features", "max_rows"})
        return InspectTask(model=models[0], options=_read_options(order), **fields)

    return accepted(_submit(order, [order.model], task, idempotency_key, services), response)


def _read_options(order: ReadOptions) -> ReadOptions:
    return ReadOptions(**order.model_dump(include=set(ReadOptions.model_fields)))


def _submit(
    order: ScoreRequest | CompareRequest | InspectRequest,
    references: list[str],
    task: Callable[[list[str]], Task],
    idempotency_key: str | None,
    services: Services,
) -> Job:
    receipt = receipt_for(idempotency_key, type(order).__name__, order.model_dump(mode="json"))
    if job := services.jobs.made_for(receipt):
        return job
    versions = [services.registry.resolve(reference) for reference in references]
    dataset = services.datasets.get(order.dataset)
    own = task(list(map(str, versions)))
    return services.jobs.add(versions[0].model, own, dataset.id, None, receipt)
