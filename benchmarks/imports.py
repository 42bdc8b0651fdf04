"""Imported models against the libraries that trained them."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

import manyleaf
from benchmarks.data import Array, Generated
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.report import Table, duration, speed_up
from benchmarks.timing import median_seconds
from manyleaf.tables.messages import count

_FEATURES, _TRAINING_ROWS, _BATCHES, _FASTER = 30, 10_000, (1, 1000, 100_000), 3
_METHOD = (
    f"Each library trains 100 rounds on {_FEATURES} features with 5% missing, with its own "
    "defaults, and predicts by its quickest call on the better of one thread and all. The "
    "difference is the largest, in the targets' standard deviations."
)

# What to import, and its own prediction on some number of threads.
type Trained = tuple[Any, Callable[[Array, int], Any]]


def _xgboost(X: Array, Y: Array, **params: Any) -> Trained:
    import xgboost

    booster = xgboost.train(params, xgboost.DMatrix(X, Y), 100)
    copies: dict[int, Any] = {}

    def predict(rows: Array, threads: int) -> Any:
        if threads not in copies:
            copies[threads] = booster.copy()
            copies[threads].set_param("nthread", threads)
        return copies[threads].inplace_predict(rows)

    return booster, predict


def _lightgbm(X: Array, Y: Array, **options: Any) -> Trained:
    import lightgbm

    boosters = [
        lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y.copy(), **options)) for y in Y.T
    ]
    return boosters, lambda rows, threads: np.transpose(
        [own.predict(rows, num_threads=threads) for own in boosters]
    )


def _forest(X: Array, Y: Array) -> Trained:
    from sklearn.ensemble import RandomForestRegressor

    # Trying every feature at each split, as by default, would only make the fit slower.
    forest = RandomForestRegressor(max_features="sqrt", n_jobs=-1, random_state=0).fit(X, Y)

    def predict(rows: Array, threads: int) -> Any:
        forest.n_jobs = threads
        return forest.predict(rows)

    return forest, predict


def _histograms(X: Array, Y: Array) -> Trained:
    from sklearn.ensemble import HistGradientBoostingRegressor

    fitted = HistGradientBoostingRegressor(early_stopping=False).fit(X, Y[:, 0])
    return fitted, lambda rows, _: fitted.predict(rows)


_CODED = [0, 1, 2, 3]
# The outputs, and the trainer.
_LINES: dict[str, tuple[int, Callable[[Array, Array], Trained]]] = {
    "xgboost-k1": (1, _xgboost),
    "xgboost-k8": (8, _xgboost),
    "xgboost-vector-k8": (8, partial(_xgboost, multi_strategy="multi_output_tree")),
    "lightgbm-k1": (1, _lightgbm),
    "lightgbm-k8": (8, _lightgbm),
    "lightgbm-categories": (1, partial(_lightgbm, categorical_feature=_CODED)),
    "random-forest-k4": (4, _forest),
    "hist-boosting-k1": (1, _histograms),
}


def run(options: Options) -> None:
    sizes = [count(options.scaled(rows), "row") for rows in _BATCHES]
    table = Table("Imported models", _METHOD, ["line", "import", *sizes, "target", "difference"])
    for name in filter(options.picks, _LINES):
        found = isolated(partial(_measure, name, options), options.cap)
        if not isinstance(found, tuple):
            table.add(name, found)
            continue
        seconds, pairs, difference = found
        cells = [f"{duration(mine)} ({theirs / mine:.1f}x)" for mine, theirs in pairs]
        mine, theirs = min(pairs, key=lambda pair: pair[1] / pair[0])
        table.add(
            name,
            duration(seconds),
            *cells,
            speed_up(mine, [theirs], _FASTER)[1],
            f"{difference:.0e}",
        )


def _measure(
    name: str, options: Options, _: Stopwatch
) -> tuple[float, list[tuple[float, float]], float]:
    outputs, train = _LINES[name]
    problem = Generated(options.scaled(_BATCHES[-1]), _FEATURES, outputs, options.seed, 0.05).load()
    X, Y = problem.X, problem.Y.reshape(len(problem.X), -1)
    if "categories" in name:
        X[:, _CODED] = np.floor(X[:, _CODED].clip(-3, 3) * 8 + 24)
    source, predict = train(X[:_TRAINING_ROWS], Y[:_TRAINING_ROWS])
    import_models, began = manyleaf.import_models, perf_counter()
    model = import_models(source)
    seconds, pairs = perf_counter() - began, []
    for rows in (X[: options.scaled(size)] for size in _BATCHES):
        threads = {options.threads, 1 if len(rows) < len(X) else options.threads}
        theirs = min(median_seconds(partial(predict, rows, own)) for own in threads)
        pairs.append((median_seconds(partial(model.predict, rows, options.threads)), theirs))
    gaps = model.predict(X[-2000:]) - np.reshape(predict(X[-2000:], 1), (-1, outputs))
    return seconds, pairs, float(np.max(abs(gaps) / Y.std(axis=0)))
