"""From the user's Params and the shape of the data to a complete recipe."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from pydantic_core import to_jsonable_python

from manyleaf.core.booster import Settings
from manyleaf.tables.schema import Schema
from manyleaf.training.params import Method, Params

_HELD_OUT = 0.15
# Fewer held-out rows than this say more about the draw than about the model.
_FEWEST_USEFUL_HELD_OUT = 10
_FEWEST_ROWS_TO_CROSS = 40
# The share of distinct rows in a bootstrap sample.
_BAG = 0.632
# Up to here, choosing among a leaf's outputs is worth searching on all of them.
_MOST_OUTPUTS_TO_CHOOSE_EXACTLY = 32
_SPARSE_SHARE = 8


@dataclass(frozen=True)
class Recipe:
    """Params with nothing left to the preset, less n_jobs, which has no bearing on the model."""

    preset: str
    method: Method
    loss: str | dict[str, str] | Callable[..., Any]
    max_bins: int
    min_samples_split: int
    min_child_weight: float
    min_split_gain: float
    reg_alpha: float
    colsample_bytree: float
    category_smoothing: float
    quantiles: list[float] | None = None
    huber_delta: float = 1.0
    tweedie_power: float = 1.5
    class_weight: str | dict[str, float] | None = None
    label_smoothing: float = 0.0
    majority_fraction: float = 1.0
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int = 6
    max_leaves: int | None = None
    min_samples_leaf: int = 1
    reg_lambda: float = 1.0
    subsample: float = 1.0
    # None is the square root of their number.
    max_features: float | None = 1.0
    random_thresholds: bool = False
    monotone_constraints: list[Any] | dict[str, Any] | None = None
    sketch: int = 0
    output_weights: list[float] | dict[str, float] | None = None
    output_groups: str | list[list[str]] = "shared"
    leaf_outputs: int | None = None
    leaf_selection: str = "per_child"
    leaf_shrinkage: float = 0.0
    principal_components: float | None = None
    prune_error: float = 0.0
    output_bounds: Any = None
    time_limit: float | None = None
    cv_folds: int | None = None
    search_trials: int = 0
    n_iter_no_change: int = 50
    validation_fraction: float = _HELD_OUT
    linear_term: bool = False
    early_stopping: bool = False
    freeze_outputs: bool = False
    eval_metric: str | Callable[..., Any] | None = None
    oob_score: bool = False
    random_state: int = 0

    def settings(self, features: int, threads: int) -> Settings:
        per_tree = max(1, round(self.colsample_bytree * features))
        per_node = self.max_features * per_tree if self.max_features else math.sqrt(per_tree)
        shared = {f.name: vars(self)[f.name] for f in fields(Settings) if f.name in vars(self)}
        own: dict[str, Any] = {
            "max_leaves": self.max_leaves or 0,
            "leaf_outputs": self.leaf_outputs or 0,
            "chooses_outputs_jointly": self.leaf_selection == "joint",
            "measures_out_of_bag": self.oob_score and self.method == "gbdt",
            "features_per_tree": per_tree,
            "features_per_node": max(1, round(per_node)),
            "threads": threads,
            "seed": self.random_state,
        }
        return Settings(**shared | own)

    def as_json(self) -> dict[str, Any]:
        found: dict[str, Any] = to_jsonable_python(vars(self), fallback=lambda _: "custom")
        return found


@dataclass(frozen=True)
class Situation:
    rows: int
    # Whether rows have weights of their own.
    is_weighted: bool
    has_validation: bool
    is_timed: bool = False
    # Whether any target cell is blank, or has a weight of its own.
    has_gaps: bool = False
    # By group or in time.
    rows_are_related: bool = False
    continues: bool = False


def resolve(params: Params, schema: Schema, situation: Situation) -> Recipe:
    given = {name: value for name, value in params if value is not None and name != "n_jobs"}
    is_regression = schema.task == "regression"
    loss = given.get("loss", "quantile" if params.quantiles else None)
    loss = loss or ("squared_error" if is_regression else "log_loss")
    losses = set(loss.values()) if isinstance(loss, dict) else {loss}
    chosen: dict[str, Any] = {"loss": loss, "quantiles": [0.5] if "quantile" in losses else None}

    large_leaf = min(20, 1 + situation.rows // 20)
    has_hessians = not losses <= {"squared_error", "absolute_error", "huber", "quantile"}
    # As many as fill a four-lane bin beside the count and, if there is one, the Hessian. Gaps
    # need a Hessian too, but they get a wider bin and not a poorer search.
    chosen["sketch"] = 2 if has_hessians or situation.is_weighted else 3
    if not losses.isdisjoint({"absolute_error", "huber", "quantile", "poisson", "tweedie"}):
        # A quantile of a few rows, or the log of their mean, is mostly noise.
        chosen["min_samples_leaf"] = large_leaf
    if losses == {"quantile"}:
        chosen["sketch"] = 1
    if params.max_leaves:
        chosen["max_depth"] = 64

    # As in scikit-learn's gradient boosting, a patience turns early stopping on.
    asks_to_stop = params.n_iter_no_change is not None
    if params.method == "forest":
        chosen |= _forest(is_regression, situation)
    elif params.method == "adaboost":
        chosen = {"max_depth": 1, "learning_rate": 1.0, "reg_lambda": 0.0} | chosen
        chosen["early_stopping"] = asks_to_stop
    elif params.preset != "plain":
        chosen |= _auto(params, situation)
    else:
        chosen["early_stopping"] = asks_to_stop
    if params.leaf_outputs and len(schema.outputs) >= _SPARSE_SHARE * params.leaf_outputs:
        # An output is then in few leaves, so those must be large and take long steps.
        chosen |= {"learning_rate": 0.3, "reg_lambda": 3.0, "min_samples_leaf": large_leaf}
        chosen |= {} if params.max_depth else {"max_leaves": 32, "max_depth": 64}
    chooses = params.leaf_outputs and len(schema.outputs) <= _MOST_OUTPUTS_TO_CHOOSE_EXACTLY
    if params.monotone_constraints or chooses or params.method == "adaboost":
        chosen["sketch"] = 0
    own = chosen | given
    if params.method == "gbdt":
        own.setdefault(
            "freeze_outputs", own.get("early_stopping", False) and not params.eval_metric
        )
    if params.method == "forest":
        # A tree that did not see a row has seen its neighbours.
        own.setdefault(
            "oob_score",
            own["subsample"] < 1 and not params.cv_folds and not situation.rows_are_related,
        )
    return Recipe(**own)


def _forest(is_regression: bool, situation: Situation) -> dict[str, Any]:
    return {
        "learning_rate": 1.0,
        "reg_lambda": 0.0,
        "max_depth": 64,
        # A tree has at most 65,536 leaves, and growing up to that limit is slow.
        "min_samples_leaf": 1 + situation.rows // 65_537,
        "subsample": _BAG,
        "max_features": 0.5 if is_regression else None,
        # These fill an eight-lane bin. One tree has no later rounds to mend a poor sketch.
        "sketch": 6 if situation.is_weighted else 7,
    }


def _auto(params: Params, situation: Situation) -> dict[str, Any]:
    held_out = situation.rows * (params.validation_fraction or _HELD_OUT)
    is_enough = held_out >= _FEWEST_USEFUL_HELD_OUT
    if params.validation_fraction is None and not situation.is_timed:
        is_enough = situation.rows >= _FEWEST_ROWS_TO_CROSS
    # A continued model may have been fitted on the rows that would be held out.
    can_stop = (
        situation.has_validation or params.cv_folds or (is_enough and not situation.continues)
    )
    # The usual loss cannot say when a function's is at its best.
    can_stop = can_stop and not (callable(params.loss) and params.eval_metric is None)
    if not (can_stop if params.early_stopping is None else params.early_stopping):
        return {"n_estimators": 200, "learning_rate": 0.05}
    return {
        "early_stopping": True,
        "n_estimators": 3000 if params.preset == "auto" else 6000,
        "learning_rate": 0.05 if params.preset == "auto" else 0.025,
        "subsample": 0.8,
        "max_features": 0.6,
    }
