"""What a version has learned, and how its traffic has changed. A name may be "name@3" too."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from manyleaf.api.problems import documented
from manyleaf.api.services import Shared
from manyleaf.inspection import effects, tree
from manyleaf.model.drift import Counts, Drift
from manyleaf.model.profile import CALIBRATION_FIELDS
from manyleaf.model.what_if import typical_cells
from manyleaf.store.errors import ConflictError
from manyleaf.tables.decoding import Cell
from manyleaf.tables.limits import MAX_FEATURES, MAX_OUTPUTS

router = APIRouter(prefix="/models/{name}", tags=["insight"], responses=documented(404, 422))
Name = Annotated[str, Path(description='"name", "name@3" or "name@alias".')]
Top = Annotated[int, Query(ge=1, le=MAX_FEATURES, description="The most that are listed.")]


class LiveDrift(Drift):
    model: str
    version: int
    window_seconds: float


class Group(BaseModel):
    """Held-out rows with like predictions."""

    rows: float
    predicted: float
    actual: float
    spread: float = Field(description="The standard deviation of the actual values.")


class OutputFit(BaseModel):
    output: str
    training: list[float] = Field(description="The metric after each of `rounds`.")
    validation: list[float] | None
    calibration: list[Group]


class Fit(BaseModel):
    metric: str
    rounds: list[int]
    outputs: list[OutputFit]


@router.get("/drift", responses=documented(409))
def get_drift(name: Name, services: Shared, top: Top = 100) -> LiveDrift:
    """The rows and predictions of the recent window, against training's."""
    loaded, seconds = services.catalog.get(name), services.settings.drift_window_seconds
    if loaded.window is None:
        raise ConflictError(
            f"{loaded.version} has no training distribution, as it was not trained by manyleaf"
            if seconds
            else "drift is not measured; set MANYLEAF_DRIFT_WINDOW_SECONDS above 0"
        )
    counts = Counts(loaded.model, services.team.total()["windows"].get(loaded.version.file_key))
    drift, version = loaded.window.comparer.report(counts, top), loaded.version
    return LiveDrift(
        **dict(drift), model=version.model, version=version.number, window_seconds=seconds
    )


@router.get("/importance")
def get_importance(name: Name, services: Shared, top: Top = 100) -> effects.Importance:
    """Each feature's share of each output's gain. POST /inspect measures it on a data set."""
    return effects.by_gain(services.catalog.get(name).model).top(top)


@router.get("/fit")
def get_fit(
    name: Name,
    services: Shared,
    offset: Annotated[int, Query(ge=0, le=MAX_OUTPUTS)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Fit:
    """Each output's learning curves, and its predicted against actual values."""
    model = services.catalog.get(name).model
    curves, groups = model.curves, model.profile.calibration if model.profile else None
    outputs = [
        OutputFit(
            output=output,
            training=curves.training[:, at].tolist(),
            validation=None if curves.validation is None else curves.validation[:, at].tolist(),
            calibration=[
                Group(**dict(zip(CALIBRATION_FIELDS, own, strict=True)))
                for own in ([] if groups is None else groups[at].tolist())
                if own[0]
            ],
        )
        for at, output in enumerate(model.schema.outputs[offset : offset + limit], offset)
    ]
    return Fit(metric=model.report.metric, rounds=curves.rounds.tolist(), outputs=outputs)


@router.get("/trees/{tree}")
def get_tree(
    name: Name,
    number: Annotated[int, Path(alias="tree", ge=1, lt=2**31)],
    services: Shared,
    max_depth: Annotated[int, Query(ge=1, le=tree.MOST_DEPTH)] = tree.DEPTH,
) -> tree.Tree:
    """A tree's questions and leaf vectors. The first is number 1."""
    return tree.describe_tree(services.catalog.get(name).model, number, max_depth)


@router.get("/typical")
def get_typical_row(name: Name, services: Shared) -> dict[str, Cell]:
    """Each feature's median or commonest category in training; null where that is not known."""
    return typical_cells(services.catalog.get(name).model)
