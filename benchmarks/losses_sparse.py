"""Sparse leaves against dense ones, on a set with many labels."""

import statistics
from dataclasses import dataclass
from functools import partial

from benchmarks.data import Real
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.losses_learners import our_model
from benchmarks.losses_problems import Line, load
from benchmarks.losses_scores import metric
from benchmarks.options import Options
from benchmarks.peers import Recipe
from benchmarks.report import NO_DATA, Table, duration, verdict

_LINE = Line("sparse-leaves", "delicious", "multilabel", rounds=1000)
_LEAF_OUTPUTS = (16, 32, 64)
_SMALLER, _FASTER, _WITHIN = 10, 3, 1.02
_PREDICTIONS = 7
_DEFAULTS = {"learning_rate": None, "max_depth": None}
_METHOD = (
    f"manyleaf alone, on {_LINE.data}. Each model has its default settings and up to "
    f"{_LINE.rounds} rounds, and stops early "
    "on the valid split. The size is the saved file's, and prediction is the median time for the "
    "test split. Ratios are to the dense model."
)


@dataclass(frozen=True)
class Measured:
    rounds: int
    training: float
    size: int
    prediction: float
    loss: float


def run(options: Options) -> None:
    if not options.picks(_LINE.name):
        return
    columns = ["leaf_outputs", "rounds", "training", "size", "prediction", "test loss"]
    table = Table("Sparse leaves", _METHOD, [*columns, "smaller", "faster", "loss ratio", "target"])
    source = options.real(_LINE.data)
    if source is None:
        table.add(_LINE.name, NO_DATA)
        return
    recipe = Recipe(options.threads, options.seed, _LINE.rounds, _LINE.depth)
    dense = isolated(partial(_measure, source, recipe, None))
    table.add("dense", *_cells(dense))
    for leaf_outputs in _LEAF_OUTPUTS:
        sparse = isolated(partial(_measure, source, recipe, leaf_outputs))
        table.add(leaf_outputs, *_cells(sparse), *_ratios(sparse, dense))


def _cells(result: object) -> list[object]:
    if not isinstance(result, Measured):
        return [result]
    size, loss = f"{result.size / 1e6:.2f} MB", f"{result.loss:.5f}"
    return [result.rounds, duration(result.training), size, duration(result.prediction), loss]


def _ratios(sparse: object, dense: object) -> list[str]:
    if not (isinstance(sparse, Measured) and isinstance(dense, Measured)):
        return []
    smaller, faster = dense.size / sparse.size, dense.prediction / sparse.prediction
    loss = sparse.loss / dense.loss
    met = smaller >= _SMALLER and faster >= _FASTER and loss <= _WITHIN
    target = verdict(f"{_SMALLER}x, {_FASTER}x, {_WITHIN} at most", met)
    return [f"{smaller:.1f}x", f"{faster:.2f}x", f"{loss:.3f}", target]


def _measure(source: Real, recipe: Recipe, leaf_outputs: int | None, watch: Stopwatch) -> Measured:
    # Before the clock starts.
    import manyleaf.estimators  # noqa: F401

    splits = load(_LINE, source)
    with watch.lap():
        model = our_model(_LINE, splits, recipe, leaf_outputs=leaf_outputs, **_DEFAULTS)
    for _ in range(_PREDICTIONS):
        with watch.lap():
            predictions = model.predict(splits.test.X, n_jobs=recipe.threads)
    training, prediction = watch.laps[0], statistics.median(watch.laps[1:])
    loss = metric(_LINE).score(splits.test, predictions)
    return Measured(model.n_trees, training, len(model.to_bytes()), prediction, loss)
