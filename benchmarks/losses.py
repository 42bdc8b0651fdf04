"""Every loss and method on real data, against the best peer and the fastest."""

import importlib
import statistics
from dataclasses import dataclass
from functools import partial

from benchmarks import losses_sparse
from benchmarks.data import Real
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.losses_learners import OURS, PEERS, Learner, peers_with
from benchmarks.losses_problems import PATIENCE, ROUNDS, Line, load
from benchmarks.losses_scores import Metric, metric
from benchmarks.options import Options
from benchmarks.peers import Recipe
from benchmarks.report import NO_DATA, NOT_RUN, Table, duration, speed_up, verdict

_WITHIN = 1.02
_FASTER = 2
# Short fits are noisy, so they are repeated until this much time or this many runs have passed.
_ENOUGH_SECONDS = 1.0
_MOST_RUNS = 5
_METHOD = (
    f"Boosters run up to {ROUNDS} rounds at rate 0.1, depth 6 and 255 bins, and stop after "
    f"{PATIENCE} without gain on the valid split. AdaBoost and forests have a fixed number of "
    "trees. Times include binning. In brackets are the test score and the rounds kept. The score "
    "ratio is to the best peer, and below 1 is better; the speed ratio is to the fastest."
)

_LEVELS = (0.1, 0.5, 0.9)
_TORQUES = ("torque1", "torque2", "torque3")
_PRICE_TRENDS = {"median_income": 1, "housing_median_age": 1, "population": -1}
_adaboost = partial(Line, method="adaboost")
_forest = partial(Line, method="forest", rounds=100, depth=64)
LINES = [
    Line("absolute-error", "california", "absolute_error"),
    Line("huber", "california", "huber"),
    Line("quantiles", "california", "quantile", quantiles=_LEVELS),
    Line("quantiles-multi", "sarcos_4k", "quantile", _TORQUES, quantiles=_LEVELS),
    Line("poisson", "bike_h24", "poisson", ("cnt_h1",), seeds=3),
    Line("gamma", "california", "gamma"),
    Line("tweedie", "adult", "tweedie", ("capital_gain",), seeds=3),
    Line("class-weights", "adult", "binary", balanced=True),
    Line("multilabel", "yeast_ml", "multilabel"),
    Line("softmax", "letter", "softmax"),
    Line("lambdarank", "lgbm_rank", "lambdarank", seeds=5),
    Line("cox", "flchain", "cox", seeds=3),
    Line("monotone", "california", "squared_error", monotone=_PRICE_TRENDS),
    # CatBoost allows no deeper tree.
    Line("leaf-wise", "california", "squared_error", max_leaves=63, depth=16),
    _adaboost("adaboost", "adult", "binary", rounds=200, depth=1),
    _adaboost("adaboost-samme", "letter", "softmax", rounds=100, seeds=3),
    _forest("forest", "california", "squared_error", max_features=0.5, min_samples_leaf=2),
    _forest("forest-multi", "scm20d", "squared_error", max_features=0.33, min_samples_leaf=2),
    _forest("forest-classes", "letter", "softmax", max_features=0.25),
]


@dataclass(frozen=True)
class Result:
    seconds: float
    score: float
    rounds: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)} ({self.score:#.4g}, {self.rounds:.0f})"


def run(options: Options) -> None:
    names = [name for name in PEERS if name in options.peers]
    columns = ["line", "set", "score", *names, "manyleaf"]
    table = Table("Losses and methods", _METHOD, [*columns, "score", "target", "speed", "target"])
    for line in filter(lambda line: options.picks(line.name), LINES):
        source = options.real(line.data)
        if source is None:
            table.add(line.name, NO_DATA)
            continue
        able = peers_with(line, load(line, source))
        measure = partial(_measure, line, source, options)
        peers = {n: isolated(partial(measure, PEERS[n]), options.cap) for n in names if n in able}
        ours = isolated(partial(measure, OURS))
        finished = [result for result in peers.values() if isinstance(result, Result)]
        cells = [*(peers.get(name, NOT_RUN) for name in names), ours]
        if isinstance(ours, Result) and finished:
            cells += _ratios(metric(line), ours, finished)
        table.add(line.name, line.data, metric(line).name, *cells)
    losses_sparse.run(options)


def _ratios(judge: Metric, ours: Result, peers: list[Result]) -> list[str]:
    ratio = max(judge.ratio(ours.score, peer.score) for peer in peers)
    speed = speed_up(ours.seconds, [peer.seconds for peer in peers], _FASTER)
    return [f"{ratio:.3f}", verdict(f"{_WITHIN} at most", ratio <= _WITHIN), *speed]


def _measure(
    line: Line, source: Real, options: Options, learner: Learner, watch: Stopwatch
) -> Result:
    """Means over the line's seeds."""
    importlib.import_module(learner.module)
    whole = load(line, source)
    seconds, scores, rounds = [], [], []
    for seed in range(options.seed, options.seed + line.seeds):
        splits = whole.sampled(seed) if line.seeds > 1 else whole
        recipe = Recipe(options.threads, seed, line.rounds, line.depth)
        watch.laps.clear()
        while sum(watch.laps) < _ENOUGH_SECONDS / line.seeds and len(watch.laps) < _MOST_RUNS:
            with watch.lap():
                trained = learner.fit(line, splits, recipe)
        seconds.append(statistics.median(watch.laps))
        scores.append(metric(line).score(splits.test, trained.predict(splits.test.X)))
        rounds.append(trained.rounds)
    return Result(statistics.fmean(seconds), statistics.fmean(scores), statistics.fmean(rounds))
