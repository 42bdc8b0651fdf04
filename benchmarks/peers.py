"""The other boosters, on equal settings and otherwise as fast as each can be made."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Array, Generated, Problem, Real

LEARNING_RATE = 0.1
BINS = 255


@dataclass(frozen=True)
class Recipe:
    threads: int
    seed: int
    rounds: int = 100
    depth: int = 6


@dataclass(frozen=True)
class Fitted:
    model: Any
    predict: Callable[[Array], Array]


@dataclass(frozen=True)
class Learner:
    # Imported before the clock starts.
    module: str
    fit: Callable[[Problem, Recipe], Fitted]


def _layout(X: Array, sparse_below: float = 0.25) -> Callable[[Array], Any]:
    """Dense or sparse, by the share of non-zeros: XGBoost is several times faster given a CSR."""
    sample = X[:200]
    if np.count_nonzero(sample) > sparse_below * sample.size:
        return np.asarray
    from scipy.sparse import csr_matrix

    return csr_matrix  # type: ignore[no-any-return]


def _fit_xgboost(strategy: str, problem: Problem, recipe: Recipe) -> Fitted:
    import xgboost

    objectives: dict[str, dict[str, Any]] = {
        "regression": {"objective": "reg:squarederror"},
        "multilabel": {"objective": "binary:logistic"},
        "multiclass": {"objective": "multi:softprob", "num_class": problem.outputs},
    }
    params = objectives[problem.task] | {
        "tree_method": "hist",
        "multi_strategy": strategy,
        "max_depth": recipe.depth,
        "eta": LEARNING_RATE,
        "max_bin": BINS,
        "nthread": recipe.threads,
        "seed": recipe.seed,
    }
    layout = _layout(problem.X, 0.25 if strategy == "multi_output_tree" else 0.1)
    binned = xgboost.QuantileDMatrix(
        layout(problem.X), problem.Y, max_bin=BINS, nthread=recipe.threads
    )
    booster = xgboost.train(params, binned, recipe.rounds)
    return Fitted(booster, lambda X: booster.inplace_predict(layout(X), validate_features=False))


def _fit_lightgbm(problem: Problem, recipe: Recipe) -> Fitted:
    import lightgbm

    multiclass = problem.task == "multiclass"
    labels = [problem.Y] if multiclass else list(np.ascontiguousarray(problem.Y.T, np.float32))
    # Separate models go faster side by side than when each takes every thread in turn.
    workers = min(recipe.threads, len(labels))
    params = {
        "objective": {"regression": "l2", "multilabel": "binary"}.get(problem.task, "multiclass"),
        "num_class": problem.outputs if multiclass else 1,
        "max_depth": recipe.depth,
        "num_leaves": 2**recipe.depth,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS,
        "num_threads": recipe.threads,
        "seed": recipe.seed,
        "metric": "none",
        "verbose": -1,
    }
    # Rows are binned once for all outputs.
    binned = lightgbm.Dataset(problem.X, labels[0], params=params).construct()
    every_row = list(range(len(problem.X))) if workers > 1 else []
    copies = [binned] + [binned.subset(every_row).construct() for _ in range(workers - 1)]
    params["num_threads"] = recipe.threads // workers

    def fit_share(worker: int) -> list[Any]:
        return [
            lightgbm.train(
                params, copies[worker].set_label(label), recipe.rounds, keep_training_booster=True
            )
            for label in labels[worker::workers]
        ]

    with ThreadPoolExecutor(workers) as pool:
        shares = list(pool.map(fit_share, range(workers)))
    boosters = [shares[index % workers][index // workers] for index in range(len(labels))]
    return Fitted(
        boosters,
        lambda X: np.column_stack([b.predict(X, num_threads=recipe.threads) for b in boosters]),
    )


def _fit_catboost(problem: Problem, recipe: Recipe) -> Fitted:
    import catboost

    losses = {
        "regression": "MultiRMSE" if problem.outputs > 1 else "RMSE",
        "multilabel": "MultiLogloss",
        "multiclass": "MultiClass",
    }
    model = catboost.CatBoost(
        {
            "loss_function": losses[problem.task],
            "iterations": recipe.rounds,
            "depth": recipe.depth,
            "learning_rate": LEARNING_RATE,
            "border_count": BINS - 1,
            "thread_count": recipe.threads,
            "random_seed": recipe.seed,
            # One Newton step on all the rows, as the others take.
            "boosting_type": "Plain",
            "bootstrap_type": "No",
            "leaf_estimation_iterations": 1,
            "metric_period": recipe.rounds,
            "allow_const_label": True,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
    )
    model.fit(catboost.Pool(_layout(problem.X)(problem.X), problem.Y, thread_count=recipe.threads))
    kind = "RawFormulaVal" if problem.task == "regression" else "Probability"
    return Fitted(
        model, lambda X: model.predict(X, prediction_type=kind, thread_count=recipe.threads)
    )


PEERS = {
    "xgboost-vector": Learner("xgboost", partial(_fit_xgboost, "multi_output_tree")),
    "xgboost-scalar": Learner("xgboost", partial(_fit_xgboost, "one_output_per_tree")),
    "lightgbm": Learner("lightgbm", _fit_lightgbm),
    "catboost": Learner("catboost", _fit_catboost),
}


def applies(name: str, source: Generated | Real) -> bool:
    """With one output, XGBoost's two variants are the same."""
    return name != "xgboost-vector" or not isinstance(source, Generated) or source.outputs > 1
