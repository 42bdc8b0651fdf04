"""Each library's fastest way from a NumPy array to predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.conversion import to_onnx, to_xgboost
from benchmarks.data import Array, Problem
from benchmarks.peers import PEERS, Recipe
from manyleaf import Model

type Predict = Callable[[Array], Array]

# CatBoost's trees are always full, so few rows and copies of 100 trees cost the same to predict.
_CATBOOST_ROWS = 2000
_CATBOOST_ROUNDS = 100


@dataclass(frozen=True)
class Setup:
    model: Model
    problem: Problem
    recipe: Recipe
    folder: Path


@dataclass(frozen=True)
class Predictor:
    # Prepares the model once, and returns what makes its predict function for a thread count.
    prepare: Callable[[Setup], Callable[[int], Predict]]
    # False for a library that can only run trees of its own making.
    same_trees: bool = True
    # Leaves times outputs. Beyond this, loading or compiling takes too long or fails.
    most_values: float = np.inf


def manyleaf_with(kernels: str) -> Predictor:
    return Predictor(partial(_manyleaf, kernels))


def _manyleaf(kernels: str, setup: Setup) -> Callable[[int], Predict]:
    from manyleaf.core.library import use_kernels

    use_kernels(kernels)
    return lambda threads: lambda X: setup.model.predict(X, threads)


def _booster(model: Model) -> Any:
    import xgboost

    return xgboost.Booster(model_file=to_xgboost(model))


def _xgboost(setup: Setup) -> Callable[[int], Predict]:
    booster = _booster(setup.model)

    def with_threads(threads: int) -> Predict:
        booster.set_param("nthread", threads)
        return partial(booster.inplace_predict, validate_features=False)

    return with_threads


def _catboost(setup: Setup) -> Callable[[int], Predict]:
    import catboost

    problem = setup.problem
    few = replace(problem, X=problem.X[:_CATBOOST_ROWS], Y=problem.Y[:_CATBOOST_ROWS])
    model = PEERS["catboost"].fit(few, replace(setup.recipe, rounds=_CATBOOST_ROUNDS)).model
    if (copies := setup.recipe.rounds // _CATBOOST_ROUNDS) > 1:
        model = catboost.sum_models([model] * copies, [1 / copies] * copies)
    return lambda threads: partial(model.predict, thread_count=threads)


def _onnxruntime(setup: Setup) -> Callable[[int], Predict]:
    import onnxruntime

    graph = to_onnx(setup.model)

    def with_threads(threads: int) -> Predict:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        run = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"]).run
        return lambda X: run(["Y"], {"X": X.astype(np.float32, copy=False)})[0]

    return with_threads


def _tl2cgen(setup: Setup) -> Callable[[int], Predict]:
    import tl2cgen
    import treelite

    library = setup.folder / "trees.so"
    trees = treelite.frontend.from_xgboost(_booster(setup.model))
    threads = setup.recipe.threads
    params = {"parallel_comp": 8 * threads}
    tl2cgen.export_lib(trees, "gcc", library, params, nthread=threads)

    def with_threads(threads: int) -> Predict:
        predict = tl2cgen.Predictor(library, nthread=threads).predict
        return lambda X: predict(tl2cgen.DMatrix(X.astype(np.float32, copy=False)))

    return with_threads


PREDICTORS = {
    "xgboost": Predictor(_xgboost),
    "catboost": Predictor(_catboost, same_trees=False),
    "onnxruntime": Predictor(_onnxruntime, most_values=10_000_000),
    "tl2cgen": Predictor(_tl2cgen, most_values=200_000),
}
