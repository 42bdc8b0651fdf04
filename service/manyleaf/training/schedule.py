"""What all the races of one training share: its clock, its progress and its checkpoints."""

import math
import time
from collections.abc import Sequence
from functools import partial

from manyleaf.errors import CancelledError
from manyleaf.model.report import Attempt
from manyleaf.training.checkpoints import Checkpoints
from manyleaf.training.plan import Plan
from manyleaf.training.progress import OnProgress, Progress
from manyleaf.training.race import Rules, race
from manyleaf.training.run import Run
from manyleaf.training.trial import Trial

# Of a time limit. The rest is for scoring, blending and compiling the model.
_TIME_FOR_ROUNDS = 0.85


class Schedule:
    """Fractions are of the whole training. `began` is when that did, by time.monotonic."""

    def __init__(
        self,
        plan: Plan,
        began: float,
        on_progress: OnProgress | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._plan, self._began = plan, began
        self._on_progress, self._checkpoints = on_progress, checkpoints
        self._fraction = 0.0

    def deadline(self, fraction: float) -> float:
        seconds = self._plan.recipe.time_limit or math.inf
        return self._began + seconds * _TIME_FOR_ROUNDS * fraction

    def race(
        self, trials: Sequence[Trial], rules: Rules, limit: int, end: float
    ) -> tuple[list[Trial], list[Attempt]]:
        """The progress reaches the fraction `end` at round `limit`, or at the rules' deadline."""
        if self._checkpoints is not None:
            for trial in trials:
                trial.keep_in(self._checkpoints, self._began)
        start, began = self._fraction, time.monotonic()

        def on_step(run: Run) -> None:
            timed = (time.monotonic() - began) / max(rules.deadline - began, 1e-9)
            done = min(1, max(run.rounds / limit, timed))
            self._fraction = max(self._fraction, start + (end - start) * done)
            if self._on_progress is not None and self._on_progress(self._progress(run, limit)):
                raise CancelledError(f"training was cancelled in round {run.rounds}")

        outcome = race(trials, rules, on_step, self._plan)
        self._fraction = end
        return outcome

    def _progress(self, run: Run, limit: int) -> Progress:
        return Progress(
            *run.label,
            run.rounds,
            limit,
            self._fraction,
            *run.losses,
            min(run.restored_rounds, run.rounds),
            self._plan.model_schema.outputs,
            partial(run.by_output, run.rounds),
        )
