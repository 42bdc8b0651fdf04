"""Training time to XGBoost's test loss, against the fastest peer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from benchmarks import ours
from benchmarks.data import Generated, Real
from benchmarks.fitting import Fit, timed_fit
from benchmarks.isolation import Capped, Failed, Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.peers import PEERS, Recipe, applies
from benchmarks.report import NO_DATA, NOT_RUN, Table, speed_up, verdict

_TOLERANCE = 1.01
_MOST_ROUNDS = 3000
_PATIENCE = 100
_METHOD = (
    "Peers run 100 rounds at depth 6, rate 0.1 and 255 bins. manyleaf runs, on the same settings, "
    "the rounds that bring it within 1% of each XGBoost's test loss. Times include binning, and "
    "are medians when short. The test loss is in brackets."
)


@dataclass(frozen=True)
class Line:
    name: str
    target: float
    # (rows, features, outputs), or None for the real set of this name.
    shape: tuple[int, int, int] | None = None
    params: dict[str, Any] = field(default_factory=dict)
    # Noise leaves no loss to reach, so manyleaf runs the peers' number of rounds.
    only_noise: bool = False


LINES = [
    Line("200k-30-1", 2, (200_000, 30, 1)),
    Line("100k-50-4", 4, (100_000, 50, 4)),
    Line("100k-50-16", 10, (100_000, 50, 16)),
    Line("100k-50-16-exact", 5, (100_000, 50, 16), {"sketch": 0}),
    Line("20k-50-64", 40, (20_000, 50, 64)),
    Line("5k-30-8", 10, (5_000, 30, 8)),
    Line("1k-50-50-noise", 1, (1_000, 50, 50), only_noise=True),
    Line("letter", 5),
    Line("mnist_5k", 5),
    Line("bibtex", 10),
    Line("delicious", 10),
]


def run(options: Options) -> None:
    names = [name for name in PEERS if name in options.peers]
    columns = ["rows-features-outputs", *names, "loss to reach", "manyleaf", "rounds"]
    table = Table("Training", _METHOD, [*columns, "ratio", "target"])
    recipe = Recipe(options.threads, options.seed)

    @cache
    def peer_fits(source: Generated | Real) -> dict[str, Fit | Capped | Failed]:
        return {
            name: timed_fit(PEERS[name], source, recipe, options.cap)
            for name in names
            if applies(name, source)
        }

    for line in filter(lambda line: options.picks(line.name), LINES):
        source = _source(line, options)
        if source is None:
            table.add(line.name, NO_DATA)
            continue
        peers = peer_fits(source)
        for cells in _our_cells(line, source, recipe, peers):
            table.add(line.name, *(peers.get(name, NOT_RUN) for name in names), *cells)


def _source(line: Line, options: Options) -> Generated | Real | None:
    if line.shape is None:
        return options.real(line.name)
    rows, features, outputs = line.shape
    return Generated(
        options.scaled(rows), features, outputs, options.seed, only_noise=line.only_noise
    )


def _our_cells(
    line: Line, source: Generated | Real, recipe: Recipe, peers: dict[str, Fit | Capped | Failed]
) -> Iterator[list[object]]:
    """A row's last cells for each XGBoost whose loss takes us a different number of rounds."""
    learner = ours.learner(**line.params)
    goals = {
        name: fit.loss * _TOLERANCE
        for name, fit in peers.items()
        if name.startswith("xgboost") and isinstance(fit, Fit)
    }
    peer_times = [fit.seconds for fit in peers.values() if isinstance(fit, Fit)]
    if line.only_noise or not goals:
        fit = timed_fit(learner, source, recipe, None)
        ratio: Sequence[object] = [NOT_RUN]
        if line.only_noise and isinstance(fit, Fit):
            ratio = speed_up(fit.seconds, peer_times, line.target)
        yield ["none", fit, recipe.rounds, *ratio]
        return
    curve = isolated(partial(_test_curve, source, recipe, line.params, min(goals.values())))
    if not isinstance(curve, list):
        yield [NOT_RUN, curve]
        return
    needed: dict[int | None, list[str]] = {}
    for name, goal in goals.items():
        rounds = next((n for n, loss in enumerate(curve, 1) if loss <= goal), None)
        needed.setdefault(rounds, []).append(name)
    for rounds, matched in needed.items():
        goal = min(goals[name] for name in matched)
        label = f"{goal:.4f} ({', '.join(matched)})"
        missed = [NOT_RUN, verdict(f"{line.target:g}x", False)]
        if rounds is None:
            yield [label, f"not reached ({min(curve):.4f})", len(curve), *missed]
            continue
        fit = timed_fit(learner, source, replace(recipe, rounds=rounds), None)
        if isinstance(fit, Fit) and fit.loss <= goal:
            yield [label, fit, rounds, *speed_up(fit.seconds, peer_times, line.target)]
        else:
            yield [label, fit, rounds, *missed]


def _test_curve(
    source: Generated | Real, recipe: Recipe, params: dict[str, Any], goal: float, _: Stopwatch
) -> list[float]:
    """The test loss after each round, until it reaches the goal or stops falling."""
    from manyleaf import CancelledError

    problem = source.load()
    curve: list[float] = []

    def record(progress: Any) -> bool:
        curve.append(progress.validation_loss)
        return curve[-1] <= goal or min(curve[-_PATIENCE:]) > min(curve)

    estimator = ours.estimator(problem, replace(recipe, rounds=_MOST_ROUNDS), **params)
    with suppress(CancelledError):
        estimator.fit(
            problem.X, problem.Y, eval_set=(problem.X_test, problem.Y_test), on_progress=record
        )
    return curve
