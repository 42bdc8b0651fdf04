"""SHAP values against XGBoost's, of the same trees."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import ours
from benchmarks.conversion import to_xgboost
from benchmarks.data import Array, Generated
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.peers import Recipe
from benchmarks.report import Table, duration, speed_up
from benchmarks.timing import median_seconds

_FEATURES, _TRAINING_ROWS, _TREES = 50, 20_000, 100
_BATCHES = (1, 2000)
# Outputs, depth, and the target for a large batch.
_LINES = ((16, 6, 5), (1, 6, None), (4, 10, None), (64, 4, None))
_METHOD = (
    f"{_TREES} trees on {_FEATURES} features, 5% missing. XGBoost runs manyleaf's own trees, "
    "converted, on the better of one thread and all. The last column is the largest difference "
    "between the two, in the targets' standard deviations."
)


def run(options: Options) -> None:
    columns = ["outputs-depth", "rows", "xgboost", "manyleaf", "ratio", "target", "difference"]
    table = Table("SHAP values", _METHOD, columns)
    for outputs, depth, target in _LINES:
        if not options.picks(name := f"shap-k{outputs}-d{depth}"):
            continue
        found = isolated(partial(_measure, outputs, depth, options))
        if not isinstance(found, list):
            table.add(name, found)
            continue
        for rows, theirs, mine, difference in found:
            ratio = speed_up(mine, [theirs], target if rows > 1 else None)
            table.add(
                name, f"{rows:,}", *map(duration, (theirs, mine)), *ratio, f"{difference:.0e}"
            )


def _measure(
    outputs: int, depth: int, options: Options, _: Stopwatch
) -> list[tuple[int, float, float, float]]:
    import xgboost

    problem = Generated(
        options.scaled(_TRAINING_ROWS), _FEATURES, outputs, options.seed, 0.05
    ).load()
    model = ours.learner().fit(problem, Recipe(options.threads, options.seed, _TREES, depth)).model
    booster = xgboost.Booster(model_file=to_xgboost(model))

    def theirs(X: Array) -> Any:
        return booster.predict(xgboost.DMatrix(X), pred_contribs=True, strict_shape=True)

    found = []
    for X in (problem.X[:rows] for rows in _BATCHES):
        seconds = []
        for threads in {options.threads, 1 if len(X) == 1 else options.threads}:
            booster.set_param("nthread", threads)
            seconds.append(median_seconds(partial(theirs, X)))
        mine = partial(model.shap_values, X, options.threads)
        gaps = abs(theirs(X[:100]).transpose(0, 2, 1) - mine()[:100]) / problem.Y.std(axis=0)
        found.append((len(X), min(seconds), median_seconds(mine), float(np.max(gaps))))
    return found
