"""Every training parameter. HTTP, the command line, the estimators and the docs come from here.

After a change, `make docs` rewrites the tables of docs/parameters.md.
"""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from manyleaf.errors import InputError
from manyleaf.training.param_text import structure_of

LossName = Literal[
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "log_loss",
    "lambdarank",
    "cox",
]
MetricName = Literal[
    "rmse",
    "mae",
    "r2",
    "pinball",
    "log_loss",
    "auc",
    "average_precision",
    "accuracy",
    "f1",
    "ndcg",
    "concordance",
]
Method = Literal["gbdt", "adaboost", "forest"]
Direction = Literal[-1, 0, 1]
Directions = Direction | list[Direction] | dict[str, Direction]
Bounds = tuple[float | None, float | None]
# Only Python callers can give one.
Function = SkipJsonSchema[Callable[..., Any]]

_MAX_ROWS = 2**30
_MAX_PENALTY = 1e10
_Weight = Annotated[float, Field(ge=0, le=1e6)]
_SWITCHES = {"early_stopping", "freeze_outputs", "linear_term", "oob_score", "random_thresholds"}
# The command line gives these as text.
_STRUCTURED = {
    "loss",
    "class_weight",
    "output_weights",
    "output_groups",
    "output_bounds",
    "monotone_constraints",
    "principal_components",
}


def _field(description: str, default: Any = None, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


class Params(BaseModel):
    """A value that is left out is chosen by the preset. A value that is set always wins."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Literal["auto", "best", "plain"] = _field(
        "auto races a few recipes on held-out rows and blends the best; best also bags them, "
        "for several times the work; plain is one run.",
        "auto",
    )
    method: Method = _field("Gradient boosting, AdaBoost or a random forest.", "gbdt")

    loss: LossName | dict[str, LossName] | Function | None = _field(
        "One loss, or one for each target by name. By default it follows from the task."
    )
    quantiles: list[Annotated[float, Field(ge=1e-4, le=1 - 1e-4)]] | None = _field(
        "The levels, in rising order, that the quantile loss predicts for each target.",
        min_length=1,
        max_length=100,
    )
    huber_delta: float | None = _field(
        "Where the Huber loss turns linear, in units of the target's spread.", ge=1e-6, le=1e6
    )
    tweedie_power: float | None = _field(
        "How the variance grows with the mean: 1 is Poisson and 2 is gamma.", ge=1.01, le=1.99
    )
    class_weight: Literal["balanced"] | dict[str, _Weight] | None = _field(
        "A weight for each class, or balanced to give the classes equal totals."
    )
    label_smoothing: float | None = _field(
        "The share of each label that is spread over all classes.", ge=0, lt=1
    )
    majority_fraction: float | None = _field(
        "The share of the commonest class's rows that a tree sees. Weights make up for the rest.",
        ge=1e-4,
        le=1,
    )

    n_estimators: int | None = _field(
        "Rounds, one tree each for every group of outputs; the limit when stopping early.",
        ge=1,
        le=100_000,
    )
    learning_rate: float | None = _field("The share of each tree's step that is taken.", gt=0, le=1)
    max_depth: int | None = _field("The most splits from a root to a leaf.", ge=1, le=64)
    max_leaves: int | None = _field(
        "The most leaves in a tree. With it, the leaf with the best gain is split first.",
        ge=2,
        le=65_536,
    )
    max_bins: int = _field(
        "The most bins for a feature's values. Missing values have one more.", 255, ge=2, le=255
    )
    min_samples_leaf: int | None = _field("The fewest rows in a leaf.", ge=1, le=_MAX_ROWS)
    min_samples_split: int = _field(
        "The fewest rows in a node that is split.", 2, ge=2, le=_MAX_ROWS
    )
    min_child_weight: float = _field(
        "The least weighted Hessian in a leaf, as a mean over the outputs.", 0.0, ge=0
    )
    min_split_gain: float = _field(
        "The gain that a split must exceed, summed over the outputs.", 0.0, ge=0
    )
    reg_alpha: float = _field("The L1 penalty on leaf values.", 0.0, ge=0, le=_MAX_PENALTY)
    reg_lambda: float | None = _field("The L2 penalty on leaf values.", ge=0, le=_MAX_PENALTY)
    subsample: float | None = _field("The chance that a row is used for a tree.", gt=0, le=1)
    colsample_bytree: float = _field(
        "The share of the features that a tree may split on.", 1.0, gt=0, le=1
    )
    max_features: float | None = _field(
        "The share of its tree's features that a node may split on.", gt=0, le=1
    )
    random_thresholds: bool | None = _field(
        "Try one random threshold for each feature of a node, in place of all."
    )
    category_smoothing: float = _field(
        "When a set of categories is chosen, each is pulled towards the node's mean "
        "as if by this many rows.",
        10.0,
        ge=0,
        le=_MAX_PENALTY,
    )
    monotone_constraints: list[Directions] | dict[str, Directions] | None = _field(
        "By feature: 1 if predictions may only rise with it, -1 if only fall, 0 if free; "
        "or one of these for each target."
    )

    sketch: int | None = _field(
        "Search splits on this many random mixtures of the outputs; "
        "0 searches on every output exactly. Leaf values are always exact.",
        ge=0,
        le=10_000,
    )
    output_weights: list[_Weight] | dict[str, _Weight] | None = _field(
        "What each target counts for in a split's gain and in the overall loss."
    )
    output_groups: Literal["shared", "per_output"] | list[list[str]] | None = _field(
        "Which targets share trees: all, none, or those listed together."
    )
    leaf_outputs: int | None = _field(
        "Each leaf keeps only this many outputs, those that gain most.", ge=1, le=10_000
    )
    leaf_selection: Literal["per_child", "joint"] | None = _field(
        "Whether the two children of a split choose their leaf_outputs apart or together."
    )
    leaf_shrinkage: float | None = _field(
        "More L2 penalty for an output in a leaf: this times the variance of its gradients there.",
        ge=0,
        le=_MAX_PENALTY,
    )
    principal_components: (
        Annotated[int, Field(ge=1, le=10_000, strict=True)]
        | Annotated[float, Field(gt=0, lt=1)]
        | None
    ) = _field("Train on the targets' principal components: a count, or a share of the variance.")
    prune_error: float | None = _field(
        "Drop the outputs that a tree barely moves, changing no raw score by more than this.", ge=0
    )
    output_bounds: Bounds | dict[str, Bounds] | None = _field(
        "The lowest and highest answer, for all targets or by name; null leaves a side open."
    )
    linear_term: bool | None = _field(
        "Start from a ridge regression on the numeric features, which the trees then correct."
    )

    early_stopping: bool | None = _field(
        "Stop when the held-out loss stops falling, and keep the best round."
    )
    freeze_outputs: bool | None = _field(
        "When stopping early, hold a target that starts to overfit at its own best round."
    )
    eval_metric: MetricName | Function | None = _field(
        "What early stopping watches in place of the loss."
    )
    validation_fraction: float | None = _field(
        "The share of rows held out for early stopping, without a validation set.", gt=0, lt=1
    )
    n_iter_no_change: int | None = _field(
        "Rounds without improvement before stopping. Under plain, it turns early_stopping on.",
        ge=1,
        le=100_000,
    )
    cv_folds: int | None = _field(
        "Score by cross-validation with this many folds, then fit on all rows.", ge=2, le=100
    )
    search_trials: int | None = _field(
        "Trials of a search over the parameters that are not set.", ge=1, le=10_000
    )
    time_limit: float | None = _field(
        "Seconds after which the best model so far is returned.", gt=0
    )
    oob_score: bool | None = _field("Measure each round on the rows that subsample left out.")
    n_jobs: int | None = _field(
        "Threads; by default, or with -1, all that the process may use. "
        "The model is the same for any number.",
        ge=-256,
        le=256,
    )
    random_state: int | None = _field("The seed of all random draws; 0 by default.", ge=0, lt=2**63)

    @property
    def regresses(self) -> bool:
        """Whether the loss asks for targets that are numbers, even two-valued ones."""
        named = self.loss.values() if isinstance(self.loss, dict) else [self.loss]
        return bool(self.quantiles) or any(isinstance(n, str) and n != "log_loss" for n in named)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # Of a union's complaints, the deepest is about the form that was meant.
            first = error.errors()[0]["loc"][:1]
            fault = max((e for e in error.errors() if e["loc"][:1] == first), key=_depth)
            problem = fault["msg"].removeprefix("Value error, ")
            if first:
                verb = "has" if _depth(fault) > 1 else "is"
                problem = f"parameter {first[0]} {verb} {fault['input']!r:.40}: {problem}"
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
    def _take_other_forms(cls, value: Any, info: Any) -> Any:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, bool) and info.field_name not in _SWITCHES:
            raise ValueError("a boolean has no meaning here")
        if isinstance(value, str) and info.field_name in _STRUCTURED:
            value = structure_of(value, is_grouped=info.field_name == "output_groups")
        if isinstance(value, dict):
            # Classes and column labels need not be text.
            return {str(k).lower() if isinstance(k, bool) else str(k): v for k, v in value.items()}
        is_list = info.field_name in ("quantiles", "output_weights", "monotone_constraints")
        return [value] if is_list and isinstance(value, int | float) else value

    @field_validator("quantiles")
    @classmethod
    def _refuse_unsorted_levels(cls, levels: list[float] | None) -> list[float] | None:
        if levels is not None and sorted(set(levels)) != levels:
            raise ValueError("list the levels once each, in rising order")
        return levels

    @field_validator("n_jobs")
    @classmethod
    def _refuse_no_threads(cls, value: int | None) -> int | None:
        if value == 0:
            raise ValueError("give a number of threads, or -1 for all")
        return value


def _depth(fault: Any) -> int:
    return max(1, len(fault["loc"]) - 1)
