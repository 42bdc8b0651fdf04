"""What a model remembers of its training."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
)

from manyleaf.tables.examples import DataNotes

HeldOut = Literal[
    "validation set",
    "latest rows",
    "whole groups",
    "stratified",
    "random",
    "cross-validation",
    "out of bag",
]

_DEEPEST_SETTING = 8


def _shallow(settings: Any) -> Any:
    level = [settings]
    for _ in range(_DEEPEST_SETTING):
        groups = (own.values() if type(own) is dict else own for own in level)
        level = [one for own in groups for one in own if type(one) in (dict, list)]
    if level:
        raise ValueError(f"it is nested over {_DEEPEST_SETTING} levels deep")
    return settings


# JSON encoders stop at 64 bits, and at some depth.
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Settings = Annotated[dict[str, JsonValue], AfterValidator(_shallow)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Metric(_Frozen):
    """None stands for a value that is undefined, such as the AUC of a label that is never 1."""

    overall: float | None
    outputs: dict[str, float | None]


class Votes(_Frozen):
    """AdaBoost's rounds for one target."""

    errors: list[float]
    votes: list[float]
    # The rows whose weight kept growing, the heaviest first. They count from 1.
    suspect_rows: list[_Count]


class Components(_Frozen):
    count: _Count
    variance_kept: float
    # Each target's RMSE, on the training rows, if the components were predicted perfectly.
    reconstruction_errors: dict[str, float]


class Attempt(_Frozen):
    """A recipe that was raced, or a trial of a search."""

    recipe: str
    # Where it differs from the preset's own.
    settings: _Settings
    rounds: _Count
    # Its lowest held-out loss in those rounds.
    loss: float
    # False if it was dropped, or ran out of time.
    finished: bool
    # Its share of the model.
    weight: float


class Spread(_Frozen):
    """Of an output's scores over the folds."""

    mean: float
    std: float


class Report(_Frozen):
    # Every parameter as it was used, the preset's choices included; of a blend's largest member.
    params: _Settings
    rows: _Count
    rounds: _Count
    # What the curves and the scores measure.
    metric: str
    data: DataNotes = DataNotes()
    adaboost: dict[str, Votes] = {}
    components: Components | None = None
    attempts: tuple[Attempt, ...] = ()
    # Between the targets, in their order; empty for classes, or for over 32 targets.
    correlations: list[list[float]] = []
    # Those of the table come first.
    findings: tuple[str, ...] = Field(default=(), validate_default=True)
    # The rest is measured on rows that the scored trees were not fitted on. If `refitted`, those
    # trees came before the model's own, which then saw every row.
    refitted: bool = False
    held_out: HeldOut | None = None
    held_out_rows: _Count = 0
    loss: float | None = None
    # None for an output that is masked in every held-out row.
    scores: dict[str, float | None] = {}
    # The scores of the best constant.
    baseline: dict[str, float | None] = {}
    folds: dict[str, Spread] = {}
    best_rounds: dict[str, _Count] = {}
    metrics: dict[str, Metric] = {}

    @field_validator("findings")
    @classmethod
    def _with_the_tables(cls, findings: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        of_table = info.data["data"].findings if "data" in info.data else ()
        return tuple(dict.fromkeys((*of_table, *findings)))


@dataclass(frozen=True)
class Curves:
    """The report's metric after some rounds, as (rounds, outputs) arrays."""

    # Every round that was run, from 1; for a long run with many outputs, evenly spaced ones.
    rounds: NDArray[np.int64]
    training: NDArray[np.float64]
    validation: NDArray[np.float64] | None = None
    # On the rows that a round's trees did not see: how far they lowered it; for a forest, itself.
    out_of_bag: NDArray[np.float64] | None = None
    # (rounds,): the eval_metric parameter's overall value on the validation rows.
    eval_metric: NDArray[np.float64] | None = None
