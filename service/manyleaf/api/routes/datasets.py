"""Data sets: tables that are uploaded once, looked at, and trained on by id."""

import asyncio
from pathlib import PureWindowsPath
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from manyleaf.api.bodies import has_form
from manyleaf.api.copies import Copies
from manyleaf.api.fields import parse_fields
from manyleaf.api.openapi import DATASET_BODY
from manyleaf.api.problems import Problem, Refusal, documented
from manyleaf.api.services import Shared
from manyleaf.api.uploads import arriving, receive_form, receive_raw
from manyleaf.store.datasets import Dataset
from manyleaf.store.errors import UnavailableError
from manyleaf.tables.description import Preview
from manyleaf.tables.options import ReadOptions

PATH = "/datasets"
LONGEST_NAME = 255

router = APIRouter(tags=["data sets"])
DatasetId = Annotated[str, Path(alias="id")]


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(
        default=None, max_length=LONGEST_NAME, description="By default, the form's file name."
    )


class NewDataset(Dataset):
    preview: Preview | None = Field(description="With the default read options.")
    problem: Problem | None = Field(description="Why there is no preview; an option may settle it.")


@router.post(
    PATH,
    status_code=201,
    responses=documented(400, 408, 413, 415, 422, 503),
    openapi_extra=DATASET_BODY,
)
async def upload_dataset(
    request: Request, response: Response, label: Annotated[Label, Query()], services: Shared
) -> NewDataset:
    """Store a table in any format. It is on disk before the answer."""
    async with arriving(services) as arrivals:
        if has_form(request.scope):
            await receive_form(request, services, arrivals, ["file"])
        else:
            await receive_raw(request, services, arrivals)
        if "file" not in arrivals.files:
            raise Refusal(422, "file: this is required; add it", field="file")
        # Some clients send the file's whole path.
        file_name = PureWindowsPath(arrivals.file_names.get("file", "")).name[:LONGEST_NAME]
        name = _check_name(label.name or parse_fields(Label, arrivals.fields).name) or file_name
        stored = await asyncio.to_thread(
            services.datasets.keep, arrivals.files["file"], name or None
        )
        response.headers["Location"] = f"{PATH}/{stored.id}"
        try:
            preview = await services.inspectors.preview(
                arrivals.files["file"].draft.path, ReadOptions()
            )
        except Refusal as refusal:
            return NewDataset(**dict(stored), preview=None, problem=refusal.problem)
    return NewDataset(**dict(stored), preview=preview, problem=None)


@router.get(PATH, responses=documented(422))
def list_datasets(
    services: Shared,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**63)] = 0,
) -> list[Dataset]:
    """Newest first."""
    return services.datasets.latest(limit, offset)


@router.get(PATH + "/{id}", responses=documented(404, 422))
def get_dataset(dataset_id: DatasetId, services: Shared) -> Dataset:
    return services.datasets.get(dataset_id)


@router.get(PATH + "/{id}/preview", responses=documented(404, 413, 422, 503))
async def preview_dataset(
    dataset_id: DatasetId,
    options: Annotated[ReadOptions, Query()],
    services: Shared,
    copies: Copies,
) -> Preview:
    """The columns and kinds inferred from the table's first rows. Options are not remembered."""
    await asyncio.to_thread(services.datasets.get, dataset_id)
    try:
        path = await asyncio.to_thread(copies.of, services.datasets.file(dataset_id))
        return await services.inspectors.preview(path, options)
    except Refusal, UnavailableError:
        # It may have been deleted meanwhile.
        await asyncio.to_thread(services.datasets.get, dataset_id)
        raise


@router.delete(PATH + "/{id}", status_code=204, responses=documented(404, 422))
def delete_dataset(dataset_id: DatasetId, services: Shared) -> None:
    """The id is gone at once. The file stays until the jobs that read it have ended."""
    services.datasets.delete(dataset_id)


def _check_name(name: str | None) -> str | None:
    """A name is only a label, but a client might save a file under it."""
    if name and (not name.isprintable() or "/" in name or "\\" in name or name in (".", "..")):
        detail = "name: it cannot be a path or hold control characters; give a plain name"
        raise Refusal(422, detail, field="name")
    return name
