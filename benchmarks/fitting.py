"""One timed fit in a process of its own."""

import importlib
import statistics
from dataclasses import dataclass
from functools import partial

from benchmarks.data import Generated, Real
from benchmarks.isolation import Capped, Failed, Stopwatch, isolated
from benchmarks.peers import Learner, Recipe
from benchmarks.report import timed

# Short fits are noisy, so they are repeated until this much time or this many runs have passed.
_ENOUGH_SECONDS = 3.0
_MOST_RUNS = 5


@dataclass(frozen=True)
class Fit:
    seconds: float
    loss: float

    def __str__(self) -> str:
        return timed(self.seconds, self.loss)


def timed_fit(
    learner: Learner, source: Generated | Real, recipe: Recipe, cap: float | None
) -> Fit | Capped | Failed:
    """The median time from arrays in memory to a model, and that model's test loss."""
    return isolated(partial(_fit, learner, source, recipe), cap)


def _fit(learner: Learner, source: Generated | Real, recipe: Recipe, watch: Stopwatch) -> Fit:
    importlib.import_module(learner.module)
    problem = source.load()
    while sum(watch.laps) < _ENOUGH_SECONDS and len(watch.laps) < _MOST_RUNS:
        with watch.lap():
            fitted = learner.fit(problem, recipe)
    return Fit(statistics.median(watch.laps), problem.loss(fitted.predict(problem.X_test)))
