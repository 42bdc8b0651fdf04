"""The recipes that auto and best race. Each is a few settings over the preset's own."""

from dataclasses import replace
from typing import Any

import numpy as np

from manyleaf.training.correlation import correlations
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan
from manyleaf.training.ridge import linear_defect, seconds_for_gaps
from manyleaf.training.subsets import Subset

_SAMPLED = {"subsample": 0.8, "max_features": 0.6, "sketch": 1}
_RANDOM = {"subsample": 0.8, "max_features": 0.5, "random_thresholds": True, "max_depth": 8}
# The earlier ones are kept when time is short.
_RECIPES: dict[str, dict[str, Any]] = {
    "sampled": _SAMPLED,
    "ridge start": _SAMPLED | {"linear_term": True},
    "many leaves": {
        "subsample": 0.8,
        "max_features": 0.3,
        "max_leaves": 96,
        "max_depth": 64,
        "min_samples_leaf": 5,
        "reg_lambda": 5.0,
    },
    "unsampled": {"subsample": 1.0, "max_features": 1.0},
    "random thresholds": _RANDOM,
    "ridge start, random thresholds": _RANDOM | {"linear_term": True, "max_depth": 7},
    "shallow": _SAMPLED | {"max_depth": 3, "learning_rate": 0.1},
    "per output": {
        "output_groups": "per_output",
        "subsample": 1.0,
        "max_features": 1.0,
        "max_leaves": 31,
        "max_depth": 64,
        "min_samples_leaf": 20,
    },
}
# A round of per-output trees costs as much as this many of shared ones.
_MOST_SEPARATE_TARGETS = 32
_RELATED = 0.5
_CELLS_FOR_A_RACE, _OTHER_CELLS = 1 << 28, 4
# Of time_limit. Each fold fits a ridge, and none can be cut short.
_TIME_FOR_A_RIDGE = 0.05
# Setting one of these leaves a recipe no say in the others.
_SETTLED_BY = {
    "max_depth": ("max_leaves",),
    "max_leaves": ("max_depth",),
    "monotone_constraints": ("sketch",),
    "oob_score": ("subsample",),
    "principal_components": ("output_groups",),
    "output_weights": ("output_groups",),
}


def settled_parameters(plan: Plan, params: Params, rows: Subset) -> set[str]:
    """Those that no recipe or search may change."""
    settled = {name for name, value in params if value is not None}
    settled |= {other for name in settled & _SETTLED_BY.keys() for other in _SETTLED_BY[name]}
    limit = plan.recipe.time_limit
    if linear_defect(plan, rows) or (
        limit and seconds_for_gaps(plan.schema, rows) > _TIME_FOR_A_RIDGE * limit
    ):
        settled.add("linear_term")
    if not 1 < len(plan.schema.targets) <= _MOST_SEPARATE_TARGETS or plan.losses[0] == "cox":
        settled.add("output_groups")
    return settled


def _correlated_groups(plan: Plan, rows: Subset) -> list[list[str]]:
    """Targets linked by strong correlations, if that gives a few groups of several."""
    found = np.array(correlations(plan, rows))
    if not found.size:
        return []
    is_linked = (abs(found) > _RELATED) | np.eye(len(found), dtype=bool)
    for _ in range(len(found).bit_length()):
        is_linked = is_linked @ is_linked
    groups = np.unique(is_linked, axis=0)
    names = np.array(plan.schema.target_names, object)
    return [names[own].tolist() for own in groups] if 1 < len(groups) <= len(found) / 2 else []


def contenders(plan: Plan, params: Params, rows: Subset, *, continues: bool) -> dict[str, Plan]:
    """What the user has set is the same in all of them."""
    recipe = plan.recipe
    is_open = not (continues or params.eval_metric or params.leaf_outputs or callable(params.loss))
    if (
        recipe.preset == "plain"
        or recipe.method != "gbdt"
        or not (recipe.early_stopping and is_open)
    ):
        return {recipe.preset: plan}
    settled, recipes = settled_parameters(plan, params, rows), _RECIPES
    if groups := _correlated_groups(plan, rows):
        recipes = recipes | {
            "grouped": _RECIPES["per output"] | {"output_groups": groups, "sketch": 1}
        }
    found: dict[str, Plan] = {}
    for name, settings in recipes.items():
        own = {key: value for key, value in settings.items() if key not in settled}
        if "min_samples_leaf" in own:
            fitting = min(own["min_samples_leaf"], 1 + rows.size // 20)
            own["min_samples_leaf"] = max(fitting, recipe.min_samples_leaf)
        lacks_its_point = any(
            key in settings and key not in own for key in ("linear_term", "output_groups")
        )
        candidate = replace(recipe, **own)
        if not lacks_its_point and all(other.recipe != candidate for other in found.values()):
            found[name] = Plan(plan.schema, candidate)
    # Every recipe has its own scores for every row.
    room = _CELLS_FOR_A_RACE // (rows.size * (len(plan.output_targets) + _OTHER_CELLS))
    return dict(list(found.items())[: max(room, 1)])
