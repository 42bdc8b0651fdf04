"""Races a preset's recipes on the folds, blends the finishers, and fits them again on all rows."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from manyleaf.errors import CancelledError
from manyleaf.model.model import Model
from manyleaf.model.report import Attempt
from manyleaf.training.blending import blend, choose_shares
from manyleaf.training.fold import Fold
from manyleaf.training.judge import Judge
from manyleaf.training.losses.block import Floats
from manyleaf.training.plan import Plan
from manyleaf.training.progress import OnProgress, Progress, Stage
from manyleaf.training.race import Rules, attempt, race
from manyleaf.training.run import Run
from manyleaf.training.subsets import Subset
from manyleaf.training.trial import Trial, runs_side_by_side

_FINISHERS = {"plain": 1, "auto": 3, "best": 5}


@dataclass(frozen=True)
class Member:
    name: str
    plan: Plan
    share: float
    # One for each fold.
    models: list[Model]
    kept_rounds: list[Floats]
    is_cut_short: bool


@dataclass
class Selection:
    threads: int
    base: Model | None
    on_progress: OnProgress | None
    attempts: list[Attempt] = field(default_factory=list)
    # The blend's raw scores on the held-out rows.
    raw: Floats | None = None
    # A forest's rows that some tree did not see.
    out_of_bag: Subset | None = None
    _fraction: float = 0.0

    def choose(
        self,
        plans: Mapping[str, Plan],
        folds: Sequence[Fold],
        judge: Judge | None,
        deadline: float,
        progress: float,
    ) -> list[Member]:
        """The blend's members, the largest share first. `progress` is where this stage ends."""
        plan = next(iter(plans.values()))
        most = _FINISHERS[plan.recipe.preset]
        with ExitStack() as stack:
            workers, threads = self._split_threads(folds[0], plan, len(plans) * len(folds))
            entrants = []
            for name, own in plans.items():
                entrants.append(Trial(name, own, folds, threads, self.base))
                stack.callback(entrants[-1].close)
            finishers, dropped = self._race(
                entrants, Rules(most, deadline, workers), "fit", plan.recipe.n_estimators, progress
            )
        models = [trial.models() for trial in finishers]
        shares = np.ones(1)
        if judge is not None:
            scores = [self._pooled(own, folds, judge.rows) for own in models]
            shares = choose_shares(scores, judge.loss, most)
            self.raw = sum(
                ((own - scores[0]) * share for own, share in zip(scores, shares, strict=True)),
                scores[0],
            )
        elif plan.recipe.method == "forest" and plan.recipe.oob_score:
            self.raw, self.out_of_bag = finishers[0].runs[0].out_of_bag()
        if len(plans) > 1:
            self.attempts = [*map(attempt, finishers, shares.tolist()), *dropped]
        members = [
            Member(trial.name, trial.plan, float(share), own, trial.kept_rounds(), trial.is_running)
            for trial, share, own in zip(finishers, shares, models, strict=True)
            if share
        ]
        return sorted(members, key=lambda member: -member.share)

    def refit(
        self, members: Sequence[Member], fold: Fold, more: float, deadline: float
    ) -> Model | None:
        """`more` is how many times the folds' rows there are. None if time runs out."""
        with ExitStack() as stack:
            workers, threads = self._split_threads(fold, members[0].plan, len(members))
            trials, most = [], 1
            for member in members:
                # More rows bear more rounds, about in proportion.
                limit = member.plan.recipe.n_estimators
                rounds = [
                    np.rint(own * more).astype(np.int64).clip(1, limit)
                    for own in member.kept_rounds
                ]
                most = max(most, *map(max, rounds))
                trials.append(Trial(member.name, member.plan, [fold], threads, self.base, rounds))
                stack.callback(trials[-1].close)
            self._race(trials, Rules(None, deadline, workers), "refit", most, 1.0)
        if any(trial.is_running for trial in trials):
            return None
        return blend([trial.models()[0] for trial in trials], [member.share for member in members])

    def _split_threads(self, fold: Fold, plan: Plan, runs: int) -> tuple[int, int]:
        return (
            (self.threads, 1)
            if runs_side_by_side(fold, plan, runs, self.threads)
            else (1, self.threads)
        )

    def _race(
        self, trials: Sequence[Trial], rules: Rules, stage: Stage, limit: int, end: float
    ) -> tuple[list[Trial], list[Attempt]]:
        start, began = self._fraction, time.monotonic()

        def on_step(run: Run) -> None:
            timed = (
                (time.monotonic() - began) / max(rules.deadline - began, 1e-9)
                if rules.deadline < math.inf
                else 0
            )
            self._fraction = max(
                self._fraction, start + (end - start) * min(1, max(run.rounds / limit, timed))
            )
            progress = Progress(stage, run.rounds, limit, self._fraction, *run.losses)
            if self.on_progress and self.on_progress(progress):
                raise CancelledError(f"training was cancelled in round {run.rounds}")

        outcome = race(trials, rules, on_step)
        self._fraction = end
        return outcome

    def _pooled(self, models: Sequence[Model], folds: Sequence[Fold], rows: Subset) -> Floats:
        """Each held-out row's raw scores, from the models that were not fitted on it."""
        total, counts = (
            np.zeros((len(rows), len(models[0].schema.outputs))),
            np.zeros((len(rows), 1)),
        )
        for model, fold in zip(models, folds, strict=True):
            own = fold.sides[-1]
            places = slice(None) if own is rows else rows.positions().searchsorted(own.positions())
            total[places] += model.raw_scores(own.features(), self.threads)
            counts[places] += 1
        return total / counts


def bagged(members: Sequence[Member]) -> Model:
    """The blend of the folds' own models."""
    models = [model for member in members for model in member.models]
    return blend(
        models, [member.share / len(member.models) for member in members for _ in member.models]
    )
