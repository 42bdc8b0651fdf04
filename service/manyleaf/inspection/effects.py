"""How much, and in what way, each feature moves each output."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, GetPydanticSchema, PlainSerializer, WithJsonSchema
from pydantic_core import core_schema

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import Part
from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.model.what_if import with_each
from manyleaf.tables.decoding import Cell, cell_of
from manyleaf.tables.limits import check_has_rows
from manyleaf.tables.schema import FeatureKind
from manyleaf.tables.sparse import dense

Measure = Literal["gain", "shap", "permutation"]
Grid = Annotated[
    Floats,
    GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(np.asarray)),
    PlainSerializer(np.ndarray.tolist, when_used="json"),
    WithJsonSchema({"type": "array", "items": {"type": "array", "items": {"type": "number"}}}),
]

ROWS, POINTS = 2000, 20
_CELLS_AT_ONCE = 1 << 21
_USUAL_RATE = 0.1


class Importance(BaseModel):
    by: Measure
    features: list[str]
    outputs: list[str]
    values: Grid = Field(description="A row for each feature, and a column for each output.")

    def shares(self) -> Floats:
        """Of each output's total, which makes outputs in different units comparable."""
        values = np.nan_to_num(self.values).clip(0)
        totals = values.sum(axis=0)
        return np.asarray(values / np.where(totals > 0, totals, 1))

    def top(self, count: int) -> Importance:
        """The features with the largest share of any one output, the largest first."""
        kept = np.argsort(-self.shares().max(axis=1), kind="stable")[:count]
        features = [self.features[at] for at in kept]
        return self.model_copy(update={"features": features, "values": self.values[kept]})


class Dependence(BaseModel):
    feature: str
    kind: FeatureKind
    points: list[Cell]
    outputs: list[str]
    values: Grid = Field(description="A row for each point, and a column for each output.")


def table_of(model: Model, by: Measure, values: Floats) -> Importance:
    features, outputs = list(model.schema.feature_names), list(model.schema.outputs)
    return Importance(by=by, features=features, outputs=outputs, values=values)


def sampled(matrix: Any, max_rows: int) -> Floats:
    if not hasattr(max_rows, "__index__") or max_rows < 1:
        raise InputError(f"max_rows is {max_rows!r:.40}; give a number of rows, 1 or more")
    check_has_rows(rows := matrix.shape[0], "inspect")
    chosen = np.random.default_rng(0).choice(rows, min(rows, max_rows), replace=False)
    return dense(matrix[np.sort(chosen)])


@np.errstate(over="ignore", invalid="ignore")
def by_gain(model: Model) -> Importance:
    """Each output's column adds up to 1, or to 0 if nothing moves it."""
    sizes = [abs(np.atleast_2d(part.scale)).max(axis=0) for part in model.parts]
    units = np.zeros(len(model.schema.outputs))
    for part, own in zip(model.parts, sizes, strict=True):
        np.add.at(units, part.outputs, own)
    units[units == 0] = 1
    shares = [
        (own / units[part.outputs]).max() for part, own in zip(model.parts, sizes, strict=True)
    ]
    # A blend's member counts by its share, and variance goes by the square of that.
    weights = [
        _gain_of_variance(model, p) / (s or 1) for p, s in zip(model.parts, shares, strict=True)
    ]
    gains = model.forest.gains(np.array(weights), units)
    if (linear := model.output_map.linear) and model.profile:
        spreads = model.profile.spreads[linear.inputs, None]
        slopes = np.zeros_like(gains)
        np.add.at(slopes, linear.inputs, linear.weights * spreads / units)
        gains += slopes**2
    table = table_of(model, "gain", np.nan_to_num(gains, posinf=0))
    return table_of(model, "gain", table.shares())


def _gain_of_variance(model: Model, part: Part) -> float:
    """A boosted tree takes only a step towards its leaves' means, and gains more than it moves."""
    if part.averages:
        return len(part.trees)
    rate = model.report.params.get("learning_rate")
    return 2 / (rate if isinstance(rate, float) and 1e-9 < rate <= 1 else _USUAL_RATE) - 1


def by_shap(model: Model, rows: Floats) -> Importance:
    total = np.zeros((rows.shape[1], len(model.schema.outputs)))
    step = max(_CELLS_AT_ONCE // total.size, 2)
    for start in range(0, len(rows), step):
        values = model.forest.shap_values(rows[start : start + step], None)
        total += abs(values[:, :-1]).sum(axis=0)
    return table_of(model, "shap", total / len(rows))


def dependence(model: Model, rows: Floats, place: int, points: int) -> Dependence:
    if not hasattr(points, "__index__") or points < 2:
        raise InputError(f"points is {points!r:.40}; give a number, 2 or more")
    feature, column = model.schema.features[place], rows[:, place]
    column = column[np.isfinite(column)]
    grid, sizes = np.unique(column, return_counts=True)
    if feature.kind == "category":
        grid = grid[np.argsort(-sizes, kind="stable")[:points]]
    elif len(grid) > points:
        grid = np.unique(np.quantile(column, np.linspace(0.01, 0.99, points), method="nearest"))
    varied = with_each(model, rows, np.full(len(grid), place), grid, None)
    means = [own.mean(axis=0) for own in varied]
    return Dependence(
        feature=feature.name,
        kind=feature.kind,
        points=[cell_of(feature, value) for value in grid.tolist()],
        outputs=list(model.schema.outputs),
        values=np.vstack([np.empty((0, len(model.schema.outputs))), *means]),
    )
