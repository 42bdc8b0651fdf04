"""Runs recipes side by side, and drops those that will not catch up."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from manyleaf.model.report import Attempt
from manyleaf.training.plan import Plan
from manyleaf.training.run import Run
from manyleaf.training.trial import Trial, advance

# The field is cut after these rounds, to this many more than the finishers that are wanted.
_CUTS = {100: 3, 200: 2, 400: 1, 800: 0, 1600: 0}
# At a lower rate than this, every cut comes later in proportion.
_USUAL_RATE = 0.05
# A recipe that is behind the leader by this share would get no part in a blend.
_HOPELESS = {"auto": 0.06, "best": 0.3}
# Rounds between two looks at the field. Every cut is a multiple.
_STRIDE = 10
# Under a time limit, the field is no larger than can go this far.
_USEFUL_ROUNDS = 300


class Rules(NamedTuple):
    # None to drop no trial.
    finishers: int | None
    # By time.monotonic.
    deadline: float
    # More than one to take that many runs on at once.
    workers: int
    # When the race is meant to end, which sets how large a field it can afford.
    goal: float = math.inf


def race(
    field: Sequence[Trial], rules: Rules, on_step: Callable[[Run], None], usual: Plan
) -> tuple[list[Trial], list[Attempt]]:
    """The trials that were run to their end, or to the deadline, and a record of the others."""
    live, dropped = list(field), []
    slowness = max(round(_USUAL_RATE / field[0].plan.recipe.learning_rate), 1)
    cuts = {rounds * slowness: spare for rounds, spare in _CUTS.items()}
    stride = _STRIDE if sum(len(trial.runs) for trial in live) > 1 else 1
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(rules.workers)) if rules.workers > 1 else None
        rounds = 0
        while any(trial.is_running for trial in live) and (
            not rounds or time.monotonic() < rules.deadline
        ):
            # The first round stands alone, so that a slow field is noticed early.
            step, began = stride - rounds % stride if rounds else 1, time.monotonic()
            rounds += step
            for run in advance(live, rounds, rules.deadline, pool):
                on_step(run)
            if len(live) > 1 and rules.finishers:
                pace = (time.monotonic() - began) / step
                for trial in _losers(live, rounds, cuts, rules.finishers, rules.goal, pace):
                    dropped.append(attempt(trial, usual, 0.0))
                    live.remove(trial)
                    trial.abandon()
    return live, dropped


def attempt(trial: Trial, usual: Plan, weight: float) -> Attempt:
    """It lists the settings in which the trial differs from the `usual` plan."""
    own, shared = trial.plan.recipe.as_json(), usual.recipe.as_json()
    loss = trial.loss_after(trial.rounds)
    return Attempt(
        recipe=trial.name,
        settings={name: value for name, value in own.items() if value != shared[name]},
        rounds=trial.rounds,
        loss=loss,
        finished=not trial.is_running,
        weight=weight,
    )


def _losers(
    live: Sequence[Trial],
    rounds: int,
    cuts: Mapping[int, int],
    finishers: int,
    goal: float,
    pace: float,
) -> list[Trial]:
    running = [trial for trial in live if trial.is_running]
    time_needed = pace * max(_USEFUL_ROUNDS - rounds, 0)
    time_left = max(goal - time.monotonic(), 0)
    room = len(running) if time_needed <= time_left else int(len(running) * time_left / time_needed)
    if rounds not in cuts and room == len(running):
        return []
    outlook = {trial: _outlook(trial, rounds) for trial in live}
    # Early losses say little, so until the first cut the order of the recipes stands.
    running = sorted(running, key=outlook.__getitem__) if rounds >= min(cuts) else running
    if rounds in cuts:
        best = min(outlook.values())
        worst = best + _HOPELESS.get(live[0].plan.recipe.preset, 0) * abs(best)
        hopeful = sum(outlook[trial] <= worst for trial in running)
        room = min(room, hopeful, finishers + cuts[rounds])
        # Steep early falls do not go on, so the recipe that is ahead now always stays.
        ahead = min(live, key=lambda trial: trial.loss_after(rounds))
        if ahead in running[room:]:
            running.remove(ahead)
    return running[max(room, len(running) == len(live)) :]


def _outlook(trial: Trial, rounds: int) -> float:
    """Its loss if that fell again by the share that it has since half as many rounds."""
    now, before = trial.loss_after(rounds), trial.loss_after(max(rounds // 2, 1))
    return now * now / before if trial.is_running and now > 0 else now
