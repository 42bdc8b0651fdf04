"""Refuses parameters that could not have their effect, so that none is ever ignored."""

from manyleaf.errors import InputError
from manyleaf.tables.schema import Schema
from manyleaf.training.params import Params
from manyleaf.training.plan import TASK_REMEDY, Plan
from manyleaf.training.presets import Recipe, Situation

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
    "majority_fraction",
    "search_trials",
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
    ("cv_folds", "validation_fraction"): "the folds hold out every row",
    ("search_trials", "eval_metric"): "trials are compared by their loss",
    ("freeze_outputs", "principal_components"): "a component mixes the targets",
    ("freeze_outputs", "eval_metric"): "freezing watches each target's own loss",
}


def check_compatible(params: Params, plan: Plan, situation: Situation) -> None:
    recipe, schema = plan.recipe, plan.schema
    losses = {"custom"} if callable(params.loss) else set(plan.losses)
    # False and 0 ask for nothing.
    given = {name for name, value in params if value}
    for name, loss in _LOSS_OF.items():
        if name in given and loss not in losses:
            remedy = TASK_REMEDY if loss == "log_loss" and "custom" not in losses else "set that"
            raise InputError(f"{name} needs loss {loss}; {remedy}, or leave {name} out")
    for name in given.intersection(_NOT_FOR_METHOD[recipe.method]):
        raise InputError(f"{name} does not apply to method {recipe.method}; leave one out")
    for (first, second), reason in _CLASHES.items():
        if {first, second} <= given:
            raise InputError(f"{first} and {second} cannot work together: {reason}; leave one out")
    if {"oob_score", "principal_components"} <= given and situation.has_gaps:
        raise InputError("oob_score cannot measure principal_components of targets with gaps")
    _check_method(recipe, schema, losses, situation.continues)
    shares_trees = any(len(plan.outputs_of(group)) > 1 for group in plan.groups)
    # Under auto, whether to stop early depends on the table, which a caller cannot foresee.
    may_stop = recipe.early_stopping or (
        params.early_stopping is None and recipe.preset != "plain" and recipe.method == "gbdt"
    )
    sums_to_one = recipe.method == "forest" and schema.task == "multiclass"
    needs = {
        "cv_folds": (not situation.has_validation, "no validation set"),
        "search_trials": ("custom" not in losses, "a named loss"),
        "leaf_selection": (recipe.leaf_outputs, "leaf_outputs"),
        "leaf_outputs": (shares_trees, "trees that several outputs share"),
        "freeze_outputs": (may_stop, "early_stopping"),
        "n_iter_no_change": (may_stop, "early_stopping"),
        "validation_fraction": (
            may_stop and not situation.has_validation,
            "early_stopping, and no validation set",
        ),
        "reg_alpha": (
            not sums_to_one,
            "another method, or a forest's shares would not add up to 1",
        ),
        "prune_error": (
            not sums_to_one and "custom" not in losses,
            "a named loss, and no forest of classes",
        ),
        "oob_score": (
            recipe.subsample < 1
            and recipe.majority_fraction == 1
            and not situation.rows_are_related
            and losses.isdisjoint({"cox", "custom"}),
            "subsample below 1, and no groups, times, majority_fraction, cox or custom loss",
        ),
        "principal_components": (
            losses == {"squared_error"} and shares_trees and not situation.continues,
            "loss squared_error, shared trees, and a new model",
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
        raise InputError(f"method adaboost needs classes or labels; {TASK_REMEDY}")
    if losses != {"squared_error" if schema.task == "regression" else "log_loss"}:
        raise InputError(f"method {recipe.method} has no choice of loss; leave one out")
    if continues:
        raise InputError(f"method {recipe.method} cannot continue a model; use gbdt")
