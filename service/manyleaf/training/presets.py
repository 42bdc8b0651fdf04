"""From the user's Params and the shape of the data to a complete recipe."""

from dataclasses import asdict, dataclass
from typing import Any

from manyleaf.core.booster import Settings
from manyleaf.errors import InputError
from manyleaf.tables.schema import Schema
from manyleaf.training.params import Params

# Fewer held-out rows than this say more about the draw than about the model.
_FEWEST_USEFUL_HELD_OUT = 10


@dataclass(frozen=True)
class Recipe:
    """Params with nothing left open, less n_jobs, which has no bearing on the model."""

    preset: str
    loss: str
    n_estimators: int
    learning_rate: float
    max_depth: int
    max_bins: int
    min_samples_leaf: int
    min_samples_split: int
    min_split_gain: float
    reg_alpha: float
    reg_lambda: float
    subsample: float
    max_features: float
    category_smoothing: float
    sketch: int
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    random_state: int

    def settings(self, features: int, threads: int) -> Settings:
        own = asdict(self)
        return Settings(
            **{name: own[name] for name in Settings.__dataclass_fields__ if name in own},
            features_per_node=max(1, round(self.max_features * features)),
            threads=threads,
            seed=self.random_state,
        )


def resolve(
    params: Params, schema: Schema, rows: int, *, is_weighted: bool, has_validation: bool
) -> Recipe:
    is_regression = schema.task == "regression"
    loss = "squared_error" if is_regression else "log_loss"
    if params.loss not in (None, loss):
        raise InputError(f"loss {params.loss} does not suit a {schema.task} task; use {loss}")
    chosen: dict[str, Any] = {
        "loss": loss,
        "n_estimators": 100,
        "learning_rate": 0.1,
        "max_depth": 6,
        "min_samples_leaf": 1,
        "reg_lambda": 1.0,
        "subsample": 1.0,
        "max_features": 1.0,
        # As many as fill a four-lane bin beside the count and, if there is one, the Hessian.
        "sketch": 3 if is_regression and not is_weighted else 2,
        "early_stopping": False,
        "random_state": 0,
    }
    if params.preset == "auto":
        can_stop = has_validation or rows * params.validation_fraction >= _FEWEST_USEFUL_HELD_OUT
        stops = can_stop if params.early_stopping is None else params.early_stopping
        chosen |= {
            "early_stopping": stops,
            "n_estimators": 3000 if stops else 200,
            "learning_rate": 0.05,
            "subsample": 0.8 if stops else 1.0,
            "max_features": 0.6 if stops else 1.0,
        }
    return Recipe(**chosen | params.model_dump(exclude_none=True, exclude={"n_jobs"}))
