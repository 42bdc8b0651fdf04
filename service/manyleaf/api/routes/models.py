"""The registry: models, their versions and their aliases."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, model_validator

from manyleaf.api.decoding import parse_json
from manyleaf.api.problems import documented
from manyleaf.api.services import Shared
from manyleaf.model.report import Report
from manyleaf.store.names import CURRENT
from manyleaf.store.registry import CATEGORIES_SHOWN, Entry
from manyleaf.tables.schema import Schema, Task

router = APIRouter(tags=["models"])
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
    loaded: bool = Field(description="Whether it is in memory now.")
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


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(strict=True, ge=1, lt=2**63, examples=[2])

    @model_validator(mode="before")
    @classmethod
    def _parse_untyped_body(cls, body: object) -> object:
        # FastAPI leaves the body as bytes under the Content-Type that `curl -d` sets.
        return parse_json(body) if isinstance(body, bytes) else body


@router.get("/models")
def list_models(services: Shared) -> list[ModelSummary]:
    return [_summary(name, entry) for name, entry in services.catalog.entries.items()]


@router.get("/models/{name}", responses=documented(404, 422))
def get_model(name: str, services: Shared) -> ModelDetail:
    """A model's versions and aliases, with each version's schema, parameters and scores."""
    catalog = services.catalog
    entry = catalog.entry(name)
    described = services.registry.describe(name)
    number = entry.aliases[CURRENT].number
    current = described[number]
    return ModelDetail(
        name=name,
        version=number,
        task=current.schema.task,
        inputs=list(current.schema.feature_names),
        outputs=list(current.schema.outputs),
        table_schema=current.schema,
        category_counts=current.category_counts,
        scores=current.report.scores,
        aliases=_summary(name, entry).aliases,
        versions=[
            VersionDetail(
                version=number,
                job=version.job,
                created_at=described[number].created_at,
                loaded=version in catalog.loaded,
                error=catalog.damaged.get(version),
                table_schema=described[number].schema,
                category_counts=described[number].category_counts,
                report=described[number].report,
            )
            for number, version in entry.versions.items()
        ],
    )


@router.get("/models/{name}/schema", responses=documented(404, 422, 503))
def get_schema(name: str, services: Shared) -> Schema:
    """With every category. The name may be "name@3" or "name@alias"."""
    catalog = services.catalog
    return catalog.load(catalog.resolve(name)).model.schema


@router.put("/models/{name}/aliases/{alias}", responses=documented(400, 404, 413, 422, 503))
def point_alias(name: str, alias: str, target: AliasTarget, services: Shared) -> ModelSummary:
    """Create or move an alias. The model's bare name serves the alias `current`."""
    catalog = services.catalog
    catalog.entry(name)
    catalog.point(alias, catalog.resolve(f"{name}@{target.version}"))
    return _summary(name, catalog.entry(name))


def _summary(name: str, entry: Entry) -> ModelSummary:
    aliases = {alias: version.number for alias, version in entry.aliases.items()}
    return ModelSummary(name=name, versions=list(entry.versions), aliases=aliases)
