"""One recipe on some folds. Plain training, racing and bagging all go through `advance`."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from manyleaf.model.model import Model
from manyleaf.training.checkpoints import Checkpoints
from manyleaf.training.fold import Fold
from manyleaf.training.plan import Plan
from manyleaf.training.progress import Stage
from manyleaf.training.run import Label, Run
from manyleaf.training.summary import finished_model

# With fewer cells than this, threads do more with a run each than by sharing one.
_CELLS_WORTH_SHARING = 1 << 21


def split_threads(threads: int, fold: Fold, plan: Plan, runs: int) -> tuple[int, int]:
    """How many runs to take on at once, and how many threads each gets."""
    cells = len(fold.training) * (len(fold.binning.columns) + len(plan.output_targets))
    is_small = cells * 2 < _CELLS_WORTH_SHARING * min(runs, 16) // threads
    return (threads, 1) if runs > 1 and is_small and fold.training.peers.is_alone else (1, threads)


class Trial:
    def __init__(
        self,
        stage: Stage,
        name: str,
        plan: Plan,
        folds: Sequence[Fold],
        threads: int,
        base: Model | None,
        rounds: Sequence[NDArray[np.int64]] | None = None,
    ) -> None:
        self.name, self.plan = name, plan
        self.runs: list[Run] = []
        for index, fold in enumerate(folds):
            # A fold may be given again, to average over the draws.
            recipe = replace(plan.recipe, random_state=plan.recipe.random_state + index)
            own = Plan(plan.schema, recipe) if index else plan
            self.runs.append(Run(Label(stage, name, index), own, fold, threads, base, rounds))

    @property
    def is_running(self) -> bool:
        return any(run.is_running for run in self.runs)

    @property
    def rounds(self) -> int:
        return max(run.rounds for run in self.runs)

    def keep_in(self, checkpoints: Checkpoints, began: float) -> None:
        for run in self.runs:
            run.keep_in(checkpoints, began)

    def loss_after(self, rounds: int) -> float:
        """The mean over the folds of the lowest held-out loss in that many rounds."""
        return float(np.mean([min(run.held_out_losses[:rounds]) for run in self.runs]))

    def kept_rounds(self) -> list[NDArray[np.float64]]:
        """By learner and unit, as a mean over the folds."""
        by_fold = ([track.stopping.kept() for track in run.tracks] for run in self.runs)
        return [np.mean(own, axis=0) for own in zip(*by_fold, strict=True)]

    def models(self) -> list[Model]:
        """One for each fold. They take the trees, so this can be called only once."""
        self.close()
        return [finished_model(run) for run in self.runs]

    def abandon(self) -> None:
        while self.runs:
            self.runs.pop().abandon()

    def close(self) -> None:
        for run in self.runs:
            run.close()


def advance(
    trials: Sequence[Trial], rounds: int, deadline: float, pool: ThreadPoolExecutor | None
) -> Iterator[Run]:
    """Takes every run to that round, or as far as time allows. Yields each as it gets there."""

    def take_on(run: Run) -> Run:
        while (
            run.is_running
            and run.rounds < rounds
            and (not run.rounds or time.monotonic() < deadline)
        ):
            run.step()
        return run

    runs = [run for trial in trials for run in trial.runs if run.is_running]
    return pool.map(take_on, runs) if pool and len(runs) > 1 else map(take_on, runs)
