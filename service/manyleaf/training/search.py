"""A search of the parameters that the user left open, with Optuna's TPE sampler."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from manyleaf.extras import import_extra
from manyleaf.training.plan import Plan

# (low, high, whether on a log scale), or the choices.
_SPACE: dict[str, tuple[float, float, bool] | list[Any]] = {
    "learning_rate": (0.02, 0.3, True),
    "max_depth": (2, 12, False),
    "min_samples_leaf": (1, 64, True),
    "reg_lambda": (0.01, 100.0, True),
    "subsample": (0.5, 1.0, False),
    "max_features": (0.1, 1.0, False),
    "sketch": [1, 2, 6],
    "random_thresholds": [False, True],
    "linear_term": [False, True],
}


def search(
    plan: Plan, settled: set[str], evaluate: Callable[[str, Plan], float | None]
) -> dict[str, Plan]:
    """Every trial's plan, the best first. `evaluate` gives a loss, or None when time is up."""
    optuna = import_extra("optuna", "tune", "search_trials")
    if len(plan.output_targets) == 1:
        settled = settled | {"sketch"}
    space = {name: own for name, own in _SPACE.items() if name not in settled}
    # Optuna would announce the study.
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=plan.recipe.random_state % 2**32)
        study, found = optuna.create_study(sampler=sampler), []
        for number in range(1, plan.recipe.search_trials + 1):
            trial = study.ask()
            settings = {name: _suggest(trial, name, own) for name, own in space.items()}
            name, own_plan = f"trial {number}", Plan(plan.schema, replace(plan.recipe, **settings))
            if (loss := evaluate(name, own_plan)) is None:
                break
            study.tell(trial, loss)
            found.append((loss, number, name, own_plan))
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {name: own_plan for *_, name, own_plan in sorted(found)}


def _suggest(trial: Any, name: str, space: tuple[float, float, bool] | list[Any]) -> Any:
    if isinstance(space, list):
        return trial.suggest_categorical(name, space)
    low, high, is_log = space
    suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
    return suggest(name, low, high, log=is_log)
