"""One version: its description, and its file in and out."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from manyleaf.api.bodies import has_form, read_body
from manyleaf.api.openapi import MODEL_FILE, MODEL_FILES
from manyleaf.api.problems import Refusal, documented
from manyleaf.api.requests import FORCE
from manyleaf.api.routes.models import VersionDetail, detail
from manyleaf.api.services import Services, Shared
from manyleaf.errors import ModelFileError
from manyleaf.model.container import is_model_file
from manyleaf.store.names import CURRENT, check_model_name
from manyleaf.store.versions import Origin, Promotion, Version

router = APIRouter(
    prefix="/models/{name}/versions", tags=["models"], responses=documented(404, 422)
)
Tag = Annotated[str, Path(description="A number or an alias.")]


class NewVersion(VersionDetail):
    live_version: int = Field(description="The version that the model's bare name now serves.")
    live_reason: str


@router.post(
    "",
    status_code=201,
    responses=documented(400, 408, 413, 415),
    openapi_extra={"requestBody": {"required": True, "content": MODEL_FILES}},
)
async def upload_version(
    name: str,
    request: Request,
    response: Response,
    services: Shared,
    promote: Literal["never", "always"] = "never",
    force: Annotated[bool, Query(description=FORCE)] = False,
    targets: Annotated[
        list[str] | None, Query(description="Names for an import's targets.")
    ] = None,
    missing: Annotated[
        float | None,
        Query(description="For an import: the number that XGBoost was given as missing."),
    ] = None,
    category_columns: Annotated[
        list[str] | None,
        Query(description="For an import: LightGBM's columns of pandas' category type."),
    ] = None,
) -> NewVersion:
    """Register the model's next version, once it has passed every check: a .manyleaf file, a file
    of XGBoost's or LightGBM's, or a form of several such files, which are merged."""
    check_model_name(name)
    form_type = request.headers["content-type"] if has_form(request.scope) else ""
    receive = services.within_limit(request.scope, request.receive, "max_model_bytes")
    promotion = Promotion.as_asked(promote, is_forced=force)
    options = {
        "targets": targets or [],
        # As text, since JSON has no infinity.
        "missing": [] if missing is None else [str(missing)],
        "category_columns": category_columns or [],
    }
    async with services.model_uploads:
        body = await read_body(receive)
        if form_type or not is_model_file(body):
            body = await services.inspectors.imported(form_type, options, body)
        elif option := next(filter(options.get, options), None):
            problem = f"{option}: a .manyleaf file has its own; leave the option out"
            raise Refusal(422, problem, field=option)
        added = await asyncio.to_thread(_add, name, body, promotion, services)
    response.headers["Location"] = f"/models/{name}/versions/{added.version}"
    return added


@router.get("/{version}")
def get_version(name: str, version: Tag, services: Shared) -> VersionDetail:
    return detail(_version(name, version, services), services)


@router.get("/{version}/file", response_class=Response, responses={200: {"content": MODEL_FILE}})
async def download_version(name: str, version: Tag, services: Shared) -> Response:
    """The .manyleaf file, checked against the registry."""
    async with services.model_downloads:
        found = await asyncio.to_thread(_version, name, version, services)
        content = await asyncio.to_thread(services.registry.read, found)
    saved_as = {"Content-Disposition": f'attachment; filename="{name}-{found.number}.manyleaf"'}
    return Response(content, headers=saved_as, media_type="application/octet-stream")


@router.delete("/{version}", status_code=204, responses=documented(409))
def delete_version(
    name: str,
    version: Tag,
    services: Shared,
    force: Annotated[
        bool,
        Query(description="Even if it answered lately, or a job needs it. That job is cancelled."),
    ] = False,
) -> None:
    """A version that has an alias is never deleted. Its number is not used again."""
    services.catalog.mark_used()
    services.registry.delete_version(_version(name, version, services), is_forced=force)
    services.catalog.refresh()


def _version(name: str, tag: str, services: Services) -> Version:
    return services.registry.entry(name).resolve(f"{name}@{tag}")


def _add(name: str, content: bytes, promotion: Promotion, services: Services) -> NewVersion:
    registry = services.registry
    try:
        with registry.staging(content) as staged, registry.database.writing():
            version, reason = registry.add(name, staged, Origin(), promotion)
            live, described = registry.entry(name).aliases[CURRENT], detail(version, services)
    except ModelFileError as error:
        raise Refusal(422, f"the body is not a usable model file: {error}") from None
    services.catalog.refresh()
    return NewVersion(**dict(described), live_version=live.number, live_reason=reason)
