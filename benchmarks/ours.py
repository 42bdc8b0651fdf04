"""manyleaf on the peers' settings, through its public estimators."""

from functools import partial
from typing import Any

from benchmarks.data import Problem
from benchmarks.peers import BINS, LEARNING_RATE, Fitted, Learner, Recipe


def estimator(problem: Problem, recipe: Recipe, **params: Any) -> Any:
    from manyleaf.estimators import ManyleafClassifier, ManyleafRegressor

    return (ManyleafRegressor if problem.task == "regression" else ManyleafClassifier)(
        preset="plain",
        n_estimators=recipe.rounds,
        max_depth=recipe.depth,
        learning_rate=LEARNING_RATE,
        max_bins=BINS,
        early_stopping=False,
        n_jobs=recipe.threads,
        random_state=recipe.seed,
        **params,
    )


def learner(**params: Any) -> Learner:
    return Learner("manyleaf.estimators", partial(_fit, params))


def _fit(params: dict[str, Any], problem: Problem, recipe: Recipe) -> Fitted:
    model = estimator(problem, recipe, **params).fit(problem.X, problem.Y).model_
    return Fitted(model, partial(model.predict, n_jobs=recipe.threads))
