"""Every training parameter. HTTP, the command line, the estimators and the docs come from here."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from manyleaf.errors import InputError

_MAX_ROWS = 2**30
_MAX_PENALTY = 1e10


class Params(BaseModel):
    """A value that is left out is chosen by the preset. A value that is set always wins."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Literal["auto", "plain"] = Field(
        default="auto",
        description="auto finds the number of rounds on held-out rows, then fits on all rows; "
        "plain is one run.",
    )
    loss: Literal["squared_error", "log_loss"] | None = Field(
        default=None,
        description="squared_error for regression, log_loss for classes and labels. "
        "It follows from the task.",
    )
    n_estimators: int | None = Field(
        default=None,
        ge=1,
        le=100_000,
        description="Rounds of boosting, one tree each; the limit when stopping early.",
    )
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, description="The share of each tree's step that is taken."
    )
    max_depth: int | None = Field(
        default=None, ge=1, le=16, description="The most splits from a root to a leaf."
    )
    max_bins: int = Field(
        default=255,
        ge=2,
        le=255,
        description="The most bins for a feature's values. Missing values have one more.",
    )
    min_samples_leaf: int | None = Field(
        default=None, ge=1, le=_MAX_ROWS, description="The fewest rows in a leaf."
    )
    min_samples_split: int = Field(
        default=2, ge=2, le=_MAX_ROWS, description="The fewest rows in a node that is split."
    )
    min_split_gain: float = Field(
        default=0.0,
        ge=0,
        description="The gain that a split must exceed, summed over the outputs.",
    )
    reg_alpha: float = Field(
        default=0.0, ge=0, le=_MAX_PENALTY, description="The L1 penalty on leaf values."
    )
    reg_lambda: float | None = Field(
        default=None, ge=0, le=_MAX_PENALTY, description="The L2 penalty on leaf values."
    )
    subsample: float | None = Field(
        default=None, gt=0, le=1, description="The chance that a row is used for a tree."
    )
    max_features: float | None = Field(
        default=None, gt=0, le=1, description="The share of the features that a node may split on."
    )
    category_smoothing: float = Field(
        default=10.0,
        ge=0,
        le=_MAX_PENALTY,
        description="When a set of categories is chosen, each is pulled towards the node's mean "
        "as if by this many rows.",
    )
    sketch: int | None = Field(
        default=None,
        ge=0,
        le=10_000,
        description="Search splits on this many random mixtures of the outputs; "
        "0 searches on every output exactly. Leaf values are always exact.",
    )
    early_stopping: bool | None = Field(
        default=None,
        description="Stop when the held-out loss stops falling, and keep the best round.",
    )
    validation_fraction: float = Field(
        default=0.15,
        gt=0,
        lt=1,
        description="The share of rows held out for early stopping, without a validation set.",
    )
    n_iter_no_change: int = Field(
        default=50, ge=1, le=100_000, description="Rounds without improvement before stopping."
    )
    n_jobs: int | None = Field(
        default=None,
        ge=-256,
        le=256,
        description="Threads; by default, or with -1, all that the process may use. "
        "The model is the same for any number.",
    )
    random_state: int | None = Field(
        default=None, ge=0, lt=2**63, description="The seed of all random draws; 0 by default."
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            if first["loc"]:
                problem = f"parameter {first['loc'][0]} is {first['input']!r:.40}: {problem}"
            raise InputError(problem) from None

    @classmethod
    def check_name(cls, name: object) -> None:
        if name not in cls.model_fields:
            shown = str(name)[:60]
            nearest = get_close_matches(shown, cls.model_fields, n=1, cutoff=0.7)
            remedy = f"the parameters are {', '.join(cls.model_fields)}"
            remedy = f"did you mean {nearest[0]!r}?" if nearest else remedy
            raise InputError(f"there is no parameter {shown!r}; {remedy}")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, Mapping) else ():
            cls.check_name(name)
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and info.field_name != "early_stopping":
            raise ValueError("a boolean has no meaning here")
        return value

    @field_validator("n_jobs")
    @classmethod
    def _refuse_no_threads(cls, value: int | None) -> int | None:
        if value == 0:
            raise ValueError("give a number of threads, or -1 for all")
        return value
