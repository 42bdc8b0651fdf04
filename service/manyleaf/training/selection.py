"""Searches and races recipes on the folds, blends the best, and fits them again on all rows."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.model.model import Model
from manyleaf.model.report import Attempt, Curves
from manyleaf.training.blending import PRICE_OF_A_MEMBER, blend, choose_shares
from manyleaf.training.fold import Fold
from manyleaf.training.judge import Judge
from manyleaf.training.plan import Plan
from manyleaf.training.race import Rules, attempt
from manyleaf.training.schedule import Schedule
from manyleaf.training.search import search
from manyleaf.training.splits import Splits
from manyleaf.training.subsets import Subset
from manyleaf.training.trial import Trial, split_threads

_FINISHERS = {"plain": 1, "auto": 3, "best": 5}
# Of the time for rounds, what may go into preparing more folds, and more recipes.
_TIME_FOR_FOLDS, _TIME_FOR_ENTRIES = 0.03, 0.1
_NO_TIME_TO_REFIT = "time_limit left no time to fit again on all rows"
# A refit's work, and a searched trial's, over that of a race on one fold.
_REFIT_WORK, _TRIAL_WORK = 0.8, 0.3


@dataclass(frozen=True)
class Member:
    name: str
    plan: Plan
    share: float
    # One for each fold.
    models: list[Model]
    kept_rounds: list[Floats]


@dataclass
class Selection:
    """`fit` fills the fields that have defaults."""

    plan: Plan
    splits: Splits
    everything: Subset
    threads: int
    base: Model | None
    schedule: Schedule
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    has_refitted: bool = False
    # The held-out rows, and the blend's raw scores on them.
    judge: Judge | None = None
    raw: Floats | None = None
    # Those of the largest member's first fold.
    curves: Curves = field(init=False)
    best_rounds: dict[str, int] = field(init=False)

    def fit(self, plans: Mapping[str, Plan], settled: set[str]) -> Model:
        recipe, folds = self.plan.recipe, self._folds()
        splits = self.splits
        if (held_out := splits.held_out()) is not None:
            is_trained = np.all([fold.is_measured[0] for fold in folds], axis=0)
            units = self.everything if len(splits.pairs) > 1 else folds[0].training
            self.judge = Judge(self.plan, units, held_out, is_trained & held_out.has_known())
        searching = min(_TRIAL_WORK * recipe.search_trials, 1.0) * len(folds)
        work = searching + len(folds) + _REFIT_WORK * splits.refits
        if recipe.search_trials:
            found = self._search(folds, settled, searching / work)
            plans = found | dict(plans) if recipe.preset != "plain" else found or plans
        members = self._choose(plans, folds, (searching + len(folds)) / work)
        self.curves = members[0].models[0].curves
        self.best_rounds = members[0].models[0].report.best_rounds
        more = self.everything.size / float(np.mean([fold.training.size for fold in folds]))
        del folds
        if not splits.refits:
            return _bagged(members)
        if recipe.time_limit is None:
            # Only a refit that may run out of time needs the folds' models to fall back on.
            for member in members:
                member.models.clear()
        return self._refit(members, more) or _bagged(members)

    def _folds(self) -> list[Fold]:
        """Under a time limit, only as many as leave time to use them."""
        folds: list[Fold] = []
        for pair in self.splits.pairs:
            if folds and time.monotonic() > self.schedule.deadline(_TIME_FOR_FOLDS):
                self.findings.append(f"time_limit left time for {len(folds)} of the folds")
                self.splits = self.splits._replace(pairs=self.splits.pairs[: len(folds)])
                break
            folds.append(Fold(self.plan, *pair, self.threads))
        return folds * self.splits.repeats

    def _search(self, folds: Sequence[Fold], settled: set[str], end: float) -> dict[str, Plan]:
        """The best few of the trials, which go on to the race."""
        recipe, deadline = self.plan.recipe, self.schedule.deadline(end)
        workers, threads = split_threads(self.threads, folds[0], self.plan, len(folds))

        def evaluate(name: str, plan: Plan) -> float | None:
            if time.monotonic() >= deadline:
                return None
            with closing(Trial("search", name, plan, folds, threads, self.base)) as trial:
                own_end = end * (len(self.attempts) + 1) / recipe.search_trials
                self.schedule.race(
                    [trial], Rules(None, deadline, workers), recipe.n_estimators, own_end
                )
            self.attempts.append(attempt(trial, self.plan, 0.0))
            return self.attempts[-1].loss

        found = search(self.plan, settled | ({"linear_term"} if self.base else set()), evaluate)
        return dict(list(found.items())[: _FINISHERS[recipe.preset]])

    def _choose(self, plans: Mapping[str, Plan], folds: Sequence[Fold], end: float) -> list[Member]:
        """The blend's members, the largest share first."""
        recipe = self.plan.recipe
        most, runs = _FINISHERS[recipe.preset], len(plans) * len(folds)
        with ExitStack() as stack:
            workers, threads = split_threads(self.threads, folds[0], self.plan, runs)
            entrants: list[Trial] = []
            start, goal = time.monotonic(), self.schedule.deadline(end)
            last_entry = start + _TIME_FOR_ENTRIES * (goal - start)
            for name, plan in plans.items():
                if not entrants or time.monotonic() < last_entry:
                    trial = Trial("fit", name, plan, folds, threads, self.base)
                    entrants.append(stack.enter_context(closing(trial)))
            # A race that is still going at its own end does more with the refit's time.
            rules = Rules(most, self.schedule.deadline(1.0), workers, goal)
            finishers, dropped = self.schedule.race(entrants, rules, recipe.n_estimators, end)
        models, shares = [trial.models() for trial in finishers], np.ones(1)
        if self.judge is not None:
            scores = [self._pooled(own, folds, self.judge.rows) for own in models]
            shares = choose_shares(scores, self.judge.loss, most, PRICE_OF_A_MEMBER[recipe.preset])
            changes = ((own - scores[0]) * share for own, share in zip(scores, shares, strict=True))
            self.raw = sum(changes, scores[0])
        elif recipe.method == "forest" and recipe.oob_score:
            self.raw, rows = finishers[0].runs[0].out_of_bag()
            self.judge = Judge(self.plan, self.everything, rows, rows.has_known()) if rows else None
        if len(plans) > 1 or self.attempts:
            pairs = zip(finishers, shares.tolist(), strict=True)
            raced = [*(attempt(trial, self.plan, share) for trial, share in pairs), *dropped]
            self.attempts = raced + [own for own in self.attempts if own.recipe not in plans]
        members = [
            Member(trial.name, trial.plan, float(share), own, trial.kept_rounds())
            for trial, share, own in zip(finishers, shares, models, strict=True)
            if share
        ]
        members.sort(key=lambda member: -member.share)
        if any(trial.is_running for trial in finishers):
            self.findings.append("stopped by time_limit")
        elif (
            recipe.early_stopping
            and max(map(max, members[0].kept_rounds)) > 0.99 * recipe.n_estimators
        ):
            self.findings.append("stopped at the round limit, still improving; raise n_estimators")
        return members

    def _refit(self, members: Sequence[Member], more: float) -> Model | None:
        """`more` is how many times a fold's rows there are. None if time runs out."""
        if time.monotonic() >= self.schedule.deadline(1.0):
            self.findings.append(_NO_TIME_TO_REFIT)
            return None
        fold = Fold(self.plan, self.everything, None, self.threads)
        limit = self.plan.recipe.n_estimators
        with ExitStack() as stack:
            workers, threads = split_threads(self.threads, fold, self.plan, len(members))
            trials, most = [], 1
            for member in members:
                # More rows bear more rounds, about in proportion.
                rounds = [
                    np.rint(own * more).astype(np.int64).clip(1, limit)
                    for own in member.kept_rounds
                ]
                most = max(most, *map(max, rounds))
                trial = Trial("refit", member.name, member.plan, [fold], threads, self.base, rounds)
                trials.append(stack.enter_context(closing(trial)))
            self.schedule.race(trials, Rules(None, self.schedule.deadline(1.0), workers), most, 1.0)
        if any(trial.is_running for trial in trials):
            self.findings.append(_NO_TIME_TO_REFIT)
            return None
        self.has_refitted = True
        return blend([trial.models()[0] for trial in trials], [member.share for member in members])

    def _pooled(self, models: Sequence[Model], folds: Sequence[Fold], rows: Subset) -> Floats:
        """Each held-out row's raw scores, from the models that were not fitted on it."""
        total = np.zeros((len(rows), len(models[0].schema.outputs)))
        counts = np.zeros((len(rows), 1))
        for model, fold in zip(models, folds, strict=True):
            own = fold.sides[-1]
            places = slice(None) if own is rows else rows.positions().searchsorted(own.positions())
            total[places] += model.raw_scores(own.features(), self.threads)
            counts[places] += 1
        return total / counts


def _bagged(members: Sequence[Member]) -> Model:
    """The blend of the folds' own models."""
    models = [model for member in members for model in member.models]
    return blend(
        models, [member.share / len(member.models) for member in members for _ in member.models]
    )
