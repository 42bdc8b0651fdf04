"""The registry: models and their aliases."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from manyleaf.api.problems import documented
from manyleaf.api.requests import FORCE, JsonBody
from manyleaf.api.services import Services, Shared
from manyleaf.jobs.tasks import Recipe
from manyleaf.model.report import Report
from manyleaf.store import aliases
from manyleaf.store.names import CURRENT
from manyleaf.store.registry import CATEGORIES_SHOWN
from manyleaf.store.versions import Entry, Version
from manyleaf.tables.schema import Schema, Task

router = APIRouter(prefix="/models", tags=["models"], responses=documented(404, 422))
AbridgedSchema = Annotated[
    Schema,
    Field(
        serialization_alias="schema",
        description=f"With the first {CATEGORIES_SHOWN} categories of each feature. "
        "/models/{name}/schema has them all.",
    ),
]
CategoryCounts = Annotated[dict[str, int], Field(description="How many each feature has in all.")]


class ModelSummary(BaseModel):
    name: str
    versions: list[int]
    aliases: dict[str, int] = Field(examples=[{"current": 1}])


class VersionDetail(BaseModel):
    version: int
    job: str | None
    created_at: datetime
    used_at: datetime | None = Field(description="When it last answered, to about a minute.")
    bytes: int
    sha256: str = Field(description="Of the model file.")
    data_sha256: str | None = Field(description="Of the table that it was trained on, as sent.")
    recipe: Recipe | None = Field(description="What `like` repeats. An upload has none.")
    loaded: bool = Field(description="Whether it is in the answering worker's memory.")
    error: str | None = Field(description="Why its file failed to load, if it did.")
    table_schema: AbridgedSchema
    category_counts: CategoryCounts
    report: Report


class ModelDetail(BaseModel):
    """All but `aliases` and `versions` describe the version that the bare name serves."""

    name: str
    version: int
    task: Task
    inputs: list[str] = Field(description="The order of the values in an array row.")
    outputs: list[str]
    table_schema: AbridgedSchema
    category_counts: CategoryCounts
    scores: Mapping[str, float | None] = Field(description="Each output's loss on held-out rows.")
    aliases: dict[str, int]
    versions: list[VersionDetail]


class AliasTarget(JsonBody):
    version: int = Field(strict=True, ge=1, lt=2**63, examples=[2])
    force: bool = Field(default=False, description=FORCE)


@router.get("")
def list_models(services: Shared) -> list[ModelSummary]:
    return [_summary(name, entry) for name, entry in services.registry.entries().items()]


@router.get("/{name}")
def get_model(name: str, services: Shared) -> ModelDetail:
    """A model's versions and aliases, with each version's schema, parameters and scores."""
    with services.registry.database.reading():
        entry = services.registry.entry(name)
        versions = {number: detail(own, services) for number, own in entry.versions.items()}
    current = versions[entry.aliases[CURRENT].number]
    return ModelDetail(
        name=name,
        version=current.version,
        task=current.table_schema.task,
        inputs=list(current.table_schema.feature_names),
        outputs=list(current.table_schema.outputs),
        table_schema=current.table_schema,
        category_counts=current.category_counts,
        scores=current.report.scores,
        aliases=_summary(name, entry).aliases,
        versions=list(versions.values()),
    )


@router.delete("/{name}", status_code=204, responses=documented(409))
def delete_model(name: str, services: Shared, force: bool = False) -> None:
    """Delete every version, and cancel the unfinished jobs that train or use the model. A model is
    always in use, so this needs `force`."""
    services.registry.delete_model(name, is_forced=force)
    services.catalog.refresh()


@router.get("/{name}/schema")
def get_schema(name: str, services: Shared) -> Schema:
    """With every category. The name may be "name@3" or "name@alias"."""
    return services.catalog.fetch(name).result().model.schema


@router.put("/{name}/aliases/{alias}", responses=documented(400, 408, 409, 413))
def point_alias(name: str, alias: str, target: AliasTarget, services: Shared) -> ModelSummary:
    """Create or move an alias. The model's bare name serves the alias `current`."""
    version = _sound(name, target.version, services)
    with services.registry.changing() as connection:
        aliases.point(connection, alias, version, is_forced=target.force)
    return _changed(name, services)


@router.post("/{name}/aliases/{alias}/rollback", responses=documented(409))
def roll_back_alias(
    name: str,
    alias: str,
    services: Shared,
    force: Annotated[bool, Query(description=FORCE)] = False,
) -> ModelSummary:
    """Return an alias to the version that it had before. Each call goes one step further back."""
    with services.registry.database.reading() as connection:
        services.registry.entry(name)
        _, number = aliases.previous(connection, name, alias)
    version = _sound(name, number, services)
    with services.registry.changing() as connection:
        aliases.roll_back(connection, alias, version, is_forced=force)
    return _changed(name, services)


@router.delete("/{name}/aliases/{alias}", status_code=204, responses=documented(409))
def delete_alias(name: str, alias: str, services: Shared) -> None:
    with services.registry.changing() as connection:
        services.registry.entry(name)
        aliases.remove(connection, name, alias)
    services.catalog.refresh()


def detail(version: Version, services: Services) -> VersionDetail:
    described = services.registry.describe(version)
    return VersionDetail(
        **vars(described.origin),
        version=version.number,
        created_at=described.created_at,
        used_at=described.used_at,
        bytes=described.bytes,
        sha256=described.sha256,
        loaded=version in services.catalog.loaded,
        error=services.catalog.damaged.get(version),
        table_schema=described.schema,
        category_counts=described.category_counts,
        report=described.report,
    )


def _sound(name: str, number: int, services: Services) -> Version:
    """An alias moves only to a version whose file every worker could load."""
    version = services.registry.entry(name).resolve(f"{name}@{number}")
    services.registry.read(version)
    return version


def _changed(name: str, services: Services) -> ModelSummary:
    services.catalog.refresh()
    return _summary(name, services.registry.entry(name))


def _summary(name: str, entry: Entry) -> ModelSummary:
    numbers = {alias: version.number for alias, version in entry.aliases.items()}
    return ModelSummary(name=name, versions=list(entry.versions), aliases=numbers)
