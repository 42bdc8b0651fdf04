"""Each library on a line of the losses suite: the line's settings, and otherwise its defaults."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Array
from benchmarks.losses_problems import (
    CLASS_LOSSES,
    HUBER_DELTA,
    LOG_LINKS,
    PATIENCE,
    RANKS,
    TWEEDIE_POWER,
    Line,
    Rows,
    Splits,
)
from benchmarks.peers import BINS, LEARNING_RATE, Recipe

_ADABOOST_RATE = 1.0
_XGBOOST: dict[str, dict[str, Any]] = {
    "squared_error": {"objective": "reg:squarederror"},
    "absolute_error": {"objective": "reg:absoluteerror"},
    "huber": {"objective": "reg:pseudohubererror", "huber_slope": HUBER_DELTA},
    "quantile": {"objective": "reg:quantileerror"},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": TWEEDIE_POWER},
    "binary": {"objective": "binary:logistic"},
    "multilabel": {"objective": "binary:logistic"},
    "softmax": {"objective": "multi:softprob"},
    "lambdarank": {"objective": "rank:ndcg", "eval_metric": f"ndcg@{RANKS}"},
    "cox": {"objective": "survival:cox"},
}
_LIGHTGBM: dict[str, dict[str, Any]] = {
    "squared_error": {"objective": "l2"},
    "absolute_error": {"objective": "l1"},
    "huber": {"objective": "huber", "alpha": HUBER_DELTA},
    "quantile": {"objective": "quantile"},
    "poisson": {"objective": "poisson"},
    "gamma": {"objective": "gamma"},
    "tweedie": {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER},
    "binary": {"objective": "binary"},
    "multilabel": {"objective": "binary"},
    "softmax": {"objective": "multiclass"},
    "lambdarank": {"objective": "lambdarank", "eval_at": [RANKS]},
}
# Its Cox loss is left out: in 1.2.10 it diverges on flchain, to worse than chance.
_CATBOOST: dict[str, dict[str, Any]] = {
    "squared_error": {"loss_function": "RMSE"},
    "absolute_error": {"loss_function": "MAE"},
    "huber": {"loss_function": f"Huber:delta={HUBER_DELTA}"},
    "quantile": {"loss_function": "MultiQuantile"},
    "poisson": {"loss_function": "Poisson"},
    "tweedie": {"loss_function": f"Tweedie:variance_power={TWEEDIE_POWER}"},
    "binary": {"loss_function": "Logloss"},
    "multilabel": {"loss_function": "MultiLogloss"},
    "softmax": {"loss_function": "MultiClass"},
    "lambdarank": {"loss_function": "LambdaMart", "eval_metric": f"NDCG:top={RANKS};type=Exp"},
}


@dataclass(frozen=True)
class Trained:
    predict: Callable[[Array], Array]
    # The rounds kept; the most, where there are several models.
    rounds: int


type Fit = Callable[[Line, Splits, Recipe], Trained]


@dataclass(frozen=True)
class Learner:
    # Imported before the clock starts.
    module: str
    fit: Fit


def _joined(models: list[Trained]) -> Trained:
    rounds = max(model.rounds for model in models)
    return Trained(lambda X: np.column_stack([model.predict(X) for model in models]), rounds)


def _per_target(fit: Fit, line: Line, splits: Splits, recipe: Recipe) -> Trained:
    def only(target: int) -> Splits:
        train, valid = (replace(r, Y=r.Y[:, [target]]) for r in (splits.train, splits.valid))
        return replace(splits, train=train, valid=valid)

    return _joined([fit(line, only(k), recipe) for k in range(splits.train.Y.shape[1])])


def _given(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _classes(line: Line, splits: Splits) -> int | None:
    return int(splits.train.Y.max()) + 1 if line.loss == "softmax" else None


def _fit_xgboost(strategy: str, line: Line, splits: Splits, recipe: Recipe) -> Trained:
    import xgboost

    if line.quantiles and splits.train.Y.shape[1] > 1:
        return _per_target(partial(_fit_xgboost, strategy), line, splits, recipe)
    params = _XGBOOST[line.loss] | {
        "multi_strategy": strategy,
        "max_depth": recipe.depth,
        "eta": LEARNING_RATE,
        "max_bin": BINS,
        "nthread": recipe.threads,
        "seed": recipe.seed,
        "num_class": _classes(line, splits),
        "quantile_alpha": list(line.quantiles) or None,
        "max_leaves": line.max_leaves,
        "grow_policy": "lossguide" if line.max_leaves else None,
        "monotone_constraints": splits.directions and tuple(splits.directions),
    }

    def matrix(kind: Any, rows: Rows, **more: Any) -> Any:
        # A censored row's duration is negative.
        label = rows.Y[:, 0] * (2 * rows.Y[:, 1] - 1) if line.loss == "cox" else rows.y
        return kind(
            rows.X, label, weight=rows.weights, qid=rows.groups, nthread=recipe.threads, **more
        )

    booster = xgboost.train(
        _given(params),
        matrix(xgboost.QuantileDMatrix, splits.train, max_bin=BINS),
        recipe.rounds,
        evals=[(matrix(xgboost.DMatrix, splits.valid), "valid")],
        early_stopping_rounds=PATIENCE,
        verbose_eval=False,
    )
    rounds = booster.best_iteration + 1
    return Trained(partial(booster.inplace_predict, iteration_range=(0, rounds)), rounds)


def _fit_lightgbm(line: Line, splits: Splits, recipe: Recipe) -> Trained:
    import lightgbm

    levels = [{"alpha": level} for level in line.quantiles] or [{}]
    outputs = [(target, level) for target in range(splits.train.Y.shape[1]) for level in levels]
    # Separate models go faster side by side than when each takes every thread in turn.
    workers = min(recipe.threads, len(outputs))
    params = _LIGHTGBM[line.loss] | {
        "max_depth": recipe.depth,
        "num_leaves": line.max_leaves or 2**recipe.depth,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS,
        "num_threads": recipe.threads // workers,
        "seed": recipe.seed,
        "num_class": _classes(line, splits),
        "monotone_constraints": splits.directions,
        "early_stopping_round": PATIENCE,
        "verbose": -1,
    }

    def dataset(rows: Rows, reference: Any = None) -> Any:
        sizes = None if rows.groups is None else np.unique_counts(rows.groups).counts
        return lightgbm.Dataset(rows.X, reference=reference, weight=rows.weights, group=sizes)

    def fit_share(worker: int) -> list[Trained]:
        # Rows are binned once for all of a worker's outputs.
        train = dataset(splits.train)
        valid = dataset(splits.valid, train)
        models = []
        for target, level in outputs[worker::workers]:
            train.set_label(splits.train.Y[:, target].astype(np.float32))
            valid.set_label(splits.valid.Y[:, target].astype(np.float32))
            booster = lightgbm.train(
                _given(params | level), train, recipe.rounds, [valid], keep_training_booster=True
            )
            models.append(Trained(booster.predict, booster.best_iteration))
        return models

    with ThreadPoolExecutor(workers) as pool:
        shares = list(pool.map(fit_share, range(workers)))
    return _joined([shares[index % workers][index // workers] for index in range(len(outputs))])


def _fit_catboost(line: Line, splits: Splits, recipe: Recipe) -> Trained:
    import catboost

    if splits.train.Y.shape[1] > 1 and line.loss != "multilabel":
        return _per_target(_fit_catboost, line, splits, recipe)
    params: dict[str, Any] = _CATBOOST[line.loss] | {
        "iterations": recipe.rounds,
        "depth": recipe.depth,
        "learning_rate": LEARNING_RATE,
        "border_count": BINS - 1,
        "thread_count": recipe.threads,
        "random_seed": recipe.seed,
        "max_leaves": line.max_leaves,
        "grow_policy": "Lossguide" if line.max_leaves else None,
        "monotone_constraints": splits.directions,
        "early_stopping_rounds": PATIENCE,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }
    if line.quantiles:
        params["loss_function"] += f":alpha={','.join(map(str, line.quantiles))}"
    # It would start a log link at a mean of 1, where the others start at the target's mean.
    start = np.log(splits.train.Y.mean()) if line.loss in LOG_LINKS else None

    def pool(rows: Rows) -> Any:
        return catboost.Pool(
            rows.X,
            rows.y,
            cat_features=_categories(rows.X),
            weight=rows.weights,
            group_id=rows.groups,
            baseline=None if start is None else np.full(len(rows.X), start),
            thread_count=recipe.threads,
        )

    model = catboost.CatBoost(_given(params)).fit(pool(splits.train), eval_set=pool(splits.valid))
    if start is not None:
        return Trained(lambda X: np.exp(start + model.predict(X)), model.tree_count_)
    kind = "Probability" if _classifies(line) else "RawFormulaVal"
    return Trained(partial(model.predict, prediction_type=kind), model.tree_count_)


def _categories(X: Any) -> list[str] | None:
    return list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else None


def _fit_sklearn(line: Line, splits: Splits, recipe: Recipe) -> Trained:
    from sklearn import ensemble, tree

    if line.method == "adaboost":
        weak = tree.DecisionTreeClassifier(max_depth=recipe.depth)
        model = ensemble.AdaBoostClassifier(weak, learning_rate=_ADABOOST_RATE)
    else:
        forests = ensemble.RandomForestRegressor, ensemble.RandomForestClassifier
        model = forests[_classifies(line)](
            max_depth=recipe.depth, n_jobs=recipe.threads, **_forest_params(line)
        )
    model.set_params(n_estimators=recipe.rounds, random_state=recipe.seed)
    model.fit(splits.train.X, splits.train.y)
    return Trained(model.predict_proba if _classifies(line) else model.predict, len(model))


def _classifies(line: Line) -> bool:
    return line.loss in (*CLASS_LOSSES, "multilabel")


def _forest_params(line: Line) -> dict[str, Any]:
    return {"max_features": line.max_features, "min_samples_leaf": line.min_samples_leaf}


def our_params(line: Line, splits: Splits, recipe: Recipe) -> dict[str, Any]:
    by_method: dict[str, dict[str, Any]] = {
        "gbdt": {
            "loss": "log_loss" if _classifies(line) else line.loss,
            "learning_rate": LEARNING_RATE,
            "n_iter_no_change": PATIENCE,
        },
        "adaboost": {"method": "adaboost", "learning_rate": _ADABOOST_RATE},
        "forest": {"method": "forest", **_forest_params(line)},
    }
    params = by_method[line.method] | {
        "preset": "plain",
        "n_estimators": recipe.rounds,
        "max_depth": recipe.depth,
        "max_bins": BINS,
        "early_stopping": line.method == "gbdt",
        "n_jobs": recipe.threads,
        "random_state": recipe.seed,
        "quantiles": list(line.quantiles) or None,
        "huber_delta": HUBER_DELTA if line.loss == "huber" else None,
        "tweedie_power": TWEEDIE_POWER if line.loss == "tweedie" else None,
        "class_weight": "balanced" if line.balanced else None,
        "max_leaves": line.max_leaves,
        "monotone_constraints": splits.directions,
    }
    return _given(params)


def our_model(line: Line, splits: Splits, recipe: Recipe, **more: Any) -> Any:
    return fit_ours(line, splits, _given(our_params(line, splits, recipe) | more))


def fit_ours(line: Line, splits: Splits, params: dict[str, Any]) -> Any:
    from manyleaf.estimators import ManyleafClassifier, ManyleafRegressor

    train, valid = splits.train, splits.valid
    arguments = {
        "eval_set": (valid.X, valid.y) if line.method == "gbdt" else None,
        "groups": train.groups,
        "eval_groups": valid.groups,
    }
    kind = ManyleafClassifier if _classifies(line) else ManyleafRegressor
    return kind(**params).fit(train.X, train.y, **_given(arguments)).model_


def _trained_ours(line: Line, splits: Splits, recipe: Recipe) -> Trained:
    model = our_model(line, splits, recipe)
    return Trained(model.predict, model.n_trees)


OURS = Learner("manyleaf.estimators", _trained_ours)
PEERS = {
    "xgboost-vector": Learner("xgboost", partial(_fit_xgboost, "multi_output_tree")),
    "xgboost-scalar": Learner("xgboost", partial(_fit_xgboost, "one_output_per_tree")),
    "lightgbm": Learner("lightgbm", _fit_lightgbm),
    "catboost": Learner("catboost", _fit_catboost),
    "scikit-learn": Learner("sklearn.ensemble", _fit_sklearn),
}


def peers_with(line: Line, splits: Splits) -> list[str]:
    """The peers that have the line's method and loss."""
    if line.method != "gbdt":
        return ["scikit-learn"]
    targets = 1 if line.loss == "cox" else splits.train.Y.shape[1]
    has_it = {
        # With one output, XGBoost's two variants are the same.
        "xgboost-vector": max(targets, len(line.quantiles), _classes(line, splits) or 1) > 1,
        "xgboost-scalar": line.loss in _XGBOOST,
        "lightgbm": line.loss in _LIGHTGBM,
        "catboost": line.loss in _CATBOOST,
    }
    return [name for name, has in has_it.items() if has]
