"""auto and best on every set that has peers' losses, beside one LightGBM model for each output."""

import json
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks.data import Array, Problem, Real
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.report import NO_DATA, Table, duration, verdict

_METHOD = (
    "Each model is fitted on the train split, and stops and chooses on the valid split. Ratios are "
    "of the test loss to the best in peers.json. LightGBM is fitted in this run, as for that file: "
    "rate 0.05, up to 3,000 rounds, stopping after 50, outputs side by side on the same threads. "
    "Its size is that of its model files."
)
_GENERATED_METHOD = (
    "The ratio is of auto's test loss to that of one LightGBM model for each output."
)
# The most that the geometric mean and the worst set may be.
_TARGETS = {"auto": (0.97, 1.05), "best": (0.94, 1.02)}
_GENERATED_TARGETS = {"own-features": 1.03, "noisy-copies": 0.95}
_PREDICTIONS = 3


@dataclass(frozen=True)
class Sets:
    """Train, valid and test."""

    frames: list[pl.DataFrame]
    valid_Y: Array
    problem: Problem


@dataclass(frozen=True)
class Result:
    loss: float
    training: float
    prediction: float
    size: int
    # The share of the test cells within 90% intervals.
    covered: float | None


# What predicts the test rows, and what then measures the size and the coverage.
type Fitted = tuple[Callable[[], Array], Callable[[], tuple[int, float | None]]]


def run(options: Options) -> None:
    _run_generated(options)
    presets = ["auto", "best"] if options.picks("best") else ["auto"]
    columns = ["set", *(f"{name} {what}" for name in presets for what in ("ratio", "time"))]
    table = Table(
        "Presets",
        _METHOD,
        [*columns, "LightGBM time", "auto predicts", "auto's size", "90% intervals cover"],
    )
    if options.data is None:
        table.add("all", NO_DATA)
        return
    rows: list[list[float]] = []
    for name, peers in json.loads((options.data / "peers.json").read_bytes()).items():
        if not options.picks(name):
            continue
        load = partial(_real, Real(options.data, name, options.scale))
        lightgbm, *ours = (_result(load, model, options) for model in ("lightgbm", *presets))
        best = min(entry["loss"] for entry in peers.values())
        row = [cell for own in ours for cell in (own.loss / best, own.training)]
        rows.append(
            [
                *row,
                lightgbm.training,
                lightgbm.prediction / ours[0].prediction,
                ours[0].size / lightgbm.size,
            ]
        )
        table.add(
            name, *_cells(rows[-1]), "" if ours[0].covered is None else f"{ours[0].covered:.1%}"
        )
    if rows:
        _summarise(table, presets, np.array(rows))


def _cells(row: list[float]) -> list[str]:
    *pairs, lightgbm, faster, size = row
    cells = [duration(cell) if at % 2 else f"{cell:.3f}" for at, cell in enumerate(pairs)]
    return [*cells, duration(lightgbm), f"{faster:.1f}x faster", f"{size:.2f}x"]


def _summarise(table: Table, presets: list[str], rows: Array) -> None:
    overall = np.exp(np.log(rows).mean(axis=0))
    times = [*range(1, 2 * len(presets), 2), -3]
    overall[times] = rows[:, times].sum(axis=0)
    table.add("geometric mean, or total time", *_cells(overall.tolist()))
    limits = {
        "auto": ("below LightGBM's", overall[-3]),
        "best": ("10x auto's at most", 10 * overall[1]),
    }
    cells = []
    for at, name in enumerate(presets):
        (mean, worst), (wording, limit) = _TARGETS[name], limits[name]
        is_met = overall[2 * at] <= mean and rows[:, 2 * at].max() <= worst
        cells += [
            verdict(f"{mean}, none over {worst}", is_met),
            verdict(wording, overall[2 * at + 1] < limit),
        ]
    table.add(
        "target",
        *cells,
        "",
        verdict("5x", overall[-2] >= 5),
        verdict("1 at most", overall[-1] <= 1),
    )


def _run_generated(options: Options) -> None:
    table = Table(
        "Presets on generated data",
        _GENERATED_METHOD,
        ["line", "LightGBM", "auto", "ratio", "target"],
    )
    for name in filter(options.picks, _GENERATED_TARGETS):
        load = partial(_generated, name, options.scaled(10_000), options.seed)
        lightgbm, ours = (_result(load, model, options) for model in ("lightgbm", "auto"))
        ratio, most = ours.loss / lightgbm.loss, _GENERATED_TARGETS[name]
        cells = [f"{duration(own.training)} ({own.loss:.4f})" for own in (lightgbm, ours)]
        table.add(name, *cells, f"{ratio:.3f}", verdict(f"{most} at most", ratio <= most))


def _generated(name: str, rows: int, seed: int) -> Sets:
    """Eight heavy-tailed outputs of three features each, or five noisy copies of one function,
    which are scored against the function itself."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(2 * rows + rows // 5, 24))
    a, b, c = X[:, :8], X[:, 8:16], X[:, 16:]
    if name == "own-features":
        Y = np.exp(0.7 * a) * (1 + np.tanh(b)) + abs(c) + 0.02 * random.normal(size=a.shape)
        truth = Y
    else:
        truth = (np.sin(2 * a) + np.tanh(b) * c)[:, :2].sum(axis=1, keepdims=True).repeat(5, axis=1)
        Y = truth + random.normal(size=truth.shape)
    train, test, valid = slice(rows), slice(rows, 2 * rows), slice(2 * rows, None)
    problem = Problem("regression", Y.shape[1], X[train], Y[train], X[test], truth[test])
    return Sets([pl.DataFrame(X[own]) for own in (train, valid, test)], Y[valid], problem)


def _real(source: Real) -> Sets:
    targets, problem = source.description()["targets"], source.load()
    splits = [source.split(name) for name in ("train", "valid", "test")]
    valid_Y = splits[1].select(targets).to_numpy()
    if problem.task == "multiclass":
        valid_Y = np.unique(splits[0][targets[0]].to_numpy()).searchsorted(valid_Y[:, 0])
    return Sets([own.drop(targets) for own in splits], valid_Y, problem)


def _result(load: Callable[[], Sets], model: str, options: Options) -> Result:
    result = isolated(partial(_measure, load, model, options))
    if not isinstance(result, Result):
        raise SystemExit(f"{model}: {result}")
    return result


def _measure(load: Callable[[], Sets], model: str, options: Options, watch: Stopwatch) -> Result:
    sets = load()
    fit = lightgbm_fit(sets, options) if model == "lightgbm" else _ours(sets, model, options)
    with watch.lap():
        predict, describe = fit()
    for _ in range(_PREDICTIONS):
        with watch.lap():
            predictions = predict()
    return Result(
        sets.problem.loss(predictions),
        watch.laps[0],
        statistics.median(watch.laps[1:]),
        *describe(),
    )


def _ours(sets: Sets, preset: str, options: Options) -> Callable[[], Fitted]:
    from manyleaf.estimators import ManyleafClassifier, ManyleafRegressor
    from manyleaf.tables.arrays import feature_matrix

    kind = ManyleafRegressor if sets.problem.task == "regression" else ManyleafClassifier
    train, valid, test = sets.frames

    def fit() -> Fitted:
        estimator = kind(preset=preset, n_jobs=options.threads, random_state=options.seed)
        model = estimator.fit(train, sets.problem.Y, eval_set=(valid, sets.valid_Y)).model_
        # LightGBM gets its test rows as numbers too.
        matrix = feature_matrix(test, model.schema)

        def describe() -> tuple[int, float | None]:
            if model.margins is None:
                return len(model.to_bytes()), None
            (lower, upper), Y = model.predict_interval(test, 0.9), sets.problem.Y_test
            return len(model.to_bytes()), float(((lower <= Y) & (upper >= Y)).mean())

        return partial(model.predict_encoded, matrix, options.threads), describe

    return fit


def lightgbm_fit(sets: Sets, options: Options) -> Callable[[], Fitted]:
    import lightgbm

    problem, whole = sets.problem, pl.concat(sets.frames)
    texts = [name for name, kind in whole.schema.items() if not kind.is_numeric()]
    coded = whole.with_columns(pl.col(texts).cast(pl.String).rank("dense")).cast(pl.Float64)
    train, valid, test = np.split(
        coded.to_numpy(order="c"), np.cumsum([len(own) for own in sets.frames[:2]])
    )
    Y, valid_Y = (own.reshape(len(own), -1).astype(np.float64) for own in (problem.Y, sets.valid_Y))
    centre, scale = (Y.mean(axis=0), Y.std(axis=0)) if problem.task == "regression" else (0.0, 1.0)
    has_softmax = problem.task == "multiclass" and problem.outputs > 2
    workers = min(options.threads, Y.shape[1])
    params: dict[str, Any] = {
        "objective": "l2"
        if problem.task == "regression"
        else "multiclass"
        if has_softmax
        else "binary",
        "num_class": problem.outputs if has_softmax else 1,
        "learning_rate": 0.05,
        "early_stopping_round": 50,
        "num_threads": options.threads // workers,
        "seed": options.seed,
        "verbose": -1,
    }

    def fit_one(y: Array, valid_y: Array) -> Any:
        rows = lightgbm.Dataset(
            train, y, categorical_feature=list(map(whole.get_column_index, texts))
        )
        return lightgbm.train(
            params, rows, 3000, [lightgbm.Dataset(valid, valid_y, reference=rows)]
        )

    def fit() -> Fitted:
        with ThreadPoolExecutor(workers) as pool:
            models = list(
                pool.map(fit_one, *(((own - centre) / scale).T.copy() for own in (Y, valid_Y)))
            )

        def predict() -> Array:
            found = np.column_stack(
                [own.predict(test, num_threads=options.threads) for own in models]
            )
            is_pair = problem.task == "multiclass" and not has_softmax
            return np.asarray(np.c_[1 - found, found] if is_pair else found * scale + centre)

        return predict, lambda: (sum(len(own.model_to_string()) for own in models), None)

    return fit
