"""Prediction time against the fastest peer, for batches and for one row."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import ours
from benchmarks.data import Generated
from benchmarks.isolation import Capped, Failed, Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.peers import Recipe
from benchmarks.predictors import PREDICTORS, Predictor, Setup, manyleaf_with
from benchmarks.report import NOT_RUN, Table, speed_up, timed
from benchmarks.timing import median_seconds
from manyleaf import load
from manyleaf.core.library import active_kernels, available_kernels

_FEATURES = 50
_TRAINING_ROWS = 20_000
_LARGE_BATCH = 100_000
_SCORED_ROWS = 2000
_KERNEL_TARGETS = {"avx512": 7, "avx2": 3}
# Deeper than this, CatBoost's symmetric trees are a different kind of model.
_SYMMETRIC_DEPTH = 6
_METHOD = (
    "XGBoost, ONNX Runtime and TL2cgen run manyleaf's own trees, converted, and must give its "
    "answers. CatBoost runs its own full symmetric trees, fitted on fewer rows. Each time is a "
    "median, and a peer's is the better of one thread and all. The test loss is in brackets. "
    "The grid's data has 5% missing values."
)


@dataclass(frozen=True)
class Batch:
    rows: int
    dtype: str = "float32"


@dataclass(frozen=True)
class Case:
    batch: Batch
    kernels: str
    target: float | None


@dataclass(frozen=True)
class Line:
    outputs: int
    depth: int
    trees: int
    cases: list[Case]
    missing_share: float = 0.0

    @property
    def name(self) -> str:
        return f"k{self.outputs}-d{self.depth}-t{self.trees}"


@dataclass(frozen=True)
class Timings:
    seconds: dict[Batch, float]
    loss: float


def _lines(options: Options) -> Iterator[Line]:
    large, active = options.scaled(_LARGE_BATCH), active_kernels()
    by_kernels = [
        Case(Batch(large), name, _KERNEL_TARGETS.get(name)) for name in available_kernels()
    ]
    yield Line(16, 6, 100, [*by_kernels, Case(Batch(1), active, 10)])
    batches = product((16, 512, large), ("float32", "float64"))
    cases = [Case(Batch(rows, dtype), active, 2) for rows, dtype in batches]
    for outputs, depth, trees in product((1, 4, 64), (4, 8, 10), (100, 2000)):
        yield Line(outputs, depth, trees, cases, missing_share=0.05)


def run(options: Options) -> None:
    names = [name for name in PREDICTORS if any(peer.startswith(name) for peer in options.peers)]
    columns = ["outputs-depth-trees", "leaves per tree", "rows", "kernels", *names, "manyleaf"]
    table = Table("Prediction", _METHOD, [*columns, "ratio", "target"])
    for line in _lines(options):
        if options.picks(line.name):
            with tempfile.TemporaryDirectory() as folder:
                _run_line(table, line, names, options, Path(folder))


def _run_line(table: Table, line: Line, names: list[str], options: Options, folder: Path) -> None:
    rows = options.scaled(_TRAINING_ROWS)
    source = Generated(rows, _FEATURES, line.outputs, options.seed, line.missing_share)
    recipe = Recipe(options.threads, options.seed, line.trees, line.depth)
    leaves = isolated(partial(_train, source, recipe, folder))
    if not isinstance(leaves, int):
        table.add(line.name, leaves)
        return
    batches = list(dict.fromkeys(case.batch for case in line.cases))

    def measure(predictor: Predictor, threads: Sequence[int]) -> Timings | Capped | Failed:
        if leaves * line.outputs > predictor.most_values:
            return Failed("too large")
        work = partial(_measure, predictor, source, recipe, folder, batches, threads)
        return isolated(work, options.cap)

    peers = {
        name: measure(PREDICTORS[name], sorted({1, options.threads}))
        for name in names
        if PREDICTORS[name].same_trees or line.depth <= _SYMMETRIC_DEPTH
    }
    kernels = dict.fromkeys(case.kernels for case in line.cases)
    mine = {name: measure(manyleaf_with(name), [options.threads]) for name in kernels}
    sizes = f"{leaves / line.trees:.0f}"
    if "catboost" in peers:
        sizes += f" (catboost {2**line.depth})"
    for case in line.cases:
        batch, result = case.batch, mine[case.kernels]
        cells = [_cell(peers.get(name), batch) for name in names] + [_cell(result, batch)]
        if isinstance(result, Timings):
            times = [peer.seconds[batch] for peer in peers.values() if isinstance(peer, Timings)]
            cells += speed_up(result.seconds[batch], times, case.target)
        table.add(line.name, sizes, f"{batch.rows:,} {batch.dtype}", case.kernels, *cells)


def _cell(result: Timings | Capped | Failed | None, batch: Batch) -> str:
    if isinstance(result, Timings):
        return timed(result.seconds[batch], result.loss)
    return NOT_RUN if result is None else str(result)


def _train(source: Generated, recipe: Recipe, folder: Path, _: Stopwatch) -> int:
    """Saves the model for the predictors, and returns its number of leaves."""
    model = ours.learner().fit(source.load(), recipe).model
    model.save(folder / "model.manyleaf")
    return len(model.parts[0].leaves)


def _measure(
    predictor: Predictor,
    source: Generated,
    recipe: Recipe,
    folder: Path,
    batches: list[Batch],
    thread_counts: Sequence[int],
    watch: Stopwatch,
) -> Timings | Failed:
    model, problem = load(folder / "model.manyleaf"), source.load()
    scored = replace(
        problem, X_test=problem.X_test[:_SCORED_ROWS], Y_test=problem.Y_test[:_SCORED_ROWS]
    )
    with watch.lap():
        with_threads = predictor.prepare(Setup(model, problem, recipe, folder))
    rows = replace(source, rows=max(batch.rows for batch in batches)).load().X
    seconds = dict.fromkeys(batches, np.inf)
    for threads in thread_counts:
        predict = with_threads(threads)
        answers = predict(scored.X_test).reshape(scored.Y_test.shape)
        for batch in batches:
            # One thread can only win on a small batch.
            if threads == thread_counts[-1] or batch.rows < _LARGE_BATCH:
                X = rows[: batch.rows].astype(batch.dtype)
                with watch.lap():
                    seconds[batch] = min(seconds[batch], median_seconds(partial(predict, X)))
    if predictor.same_trees and not np.allclose(answers, model.predict(scored.X_test), atol=1e-3):
        return Failed("its answers differ")
    return Timings(seconds, scored.loss(answers))
