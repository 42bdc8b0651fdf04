"""Refuses parameters that could not have their effect, so that none is ever ignored."""

from manyleaf.errors import InputError
from manyleaf.tables.schema import Schema
from manyleaf.training.params import Params
from manyleaf.training.presets import Recipe

_LOSS_OF = {
    "quantiles": "quantile",
    "huber_delta": "huber",
    "tweedie_power": "tweedie",
    "label_smoothing": "log_loss",
    "class_weight": "log_loss",
    "majority_fraction": "log_loss",
}
_GBDT_ONLY = (
    "label_smoothing",
    "leaf_outputs",
    "leaf_shrinkage",
    "principal_components",
    "freeze_outputs",
)
_NOT_FOR_METHOD = {
    "gbdt": (),
    "forest": (*_GBDT_ONLY, "learning_rate", "early_stopping"),
    "adaboost": (*_GBDT_ONLY, "monotone_constraints", "oob_score", "output_weights", "prune_error"),
}
_CLASHES = {
    ("monotone_constraints", "leaf_outputs"): "dropping an output from a leaf breaks the order",
    ("monotone_constraints", "principal_components"): "a component mixes the targets",
    ("output_weights", "principal_components"): "a component mixes the targets",
    ("freeze_outputs", "eval_metric"): "freezing watches each target's own loss",
}


def check_compatible(
    params: Params, recipe: Recipe, schema: Schema, losses: set[str], *, continues: bool
) -> None:
    # False and 0 ask for nothing.
    given = {name for name, value in params if value}
    for name, loss in _LOSS_OF.items():
        if name in given and loss not in losses:
            raise InputError(f"{name} needs loss {loss}; set that, or leave {name} out")
    for name in given.intersection(_NOT_FOR_METHOD[recipe.method]):
        raise InputError(f"{name} does not apply to method {recipe.method}; leave one out")
    for (first, second), reason in _CLASHES.items():
        if {first, second} <= given:
            raise InputError(f"{first} and {second} cannot work together: {reason}; leave one out")
    _check_method(recipe, schema, losses, continues)
    needs = {
        "leaf_selection": (recipe.leaf_outputs, "leaf_outputs"),
        "freeze_outputs": (recipe.early_stopping, "early_stopping"),
        "oob_score": (
            recipe.subsample < 1 and losses.isdisjoint({"lambdarank", "cox", "custom"}),
            "subsample below 1, and a loss other than lambdarank, cox or a function",
        ),
        "principal_components": (
            losses == {"squared_error"} and not continues,
            "loss squared_error, and a new model",
        ),
        "majority_fraction": (schema.task != "regression", "classes or labels"),
        "class_weight": (schema.task != "regression", "classes or labels"),
    }
    for name, (is_met, need) in needs.items():
        if name in given and not is_met:
            raise InputError(f"{name} needs {need}; arrange that, or leave {name} out")


def _check_method(recipe: Recipe, schema: Schema, losses: set[str], continues: bool) -> None:
    if recipe.method == "gbdt":
        return
    if recipe.method == "adaboost" and schema.task == "regression":
        raise InputError("method adaboost needs classes or labels; use gbdt or forest for numbers")
    if losses != {"squared_error" if schema.task == "regression" else "log_loss"}:
        raise InputError(f"method {recipe.method} has no choice of loss; leave one out")
    if continues:
        raise InputError(f"method {recipe.method} cannot continue a model; use gbdt")
