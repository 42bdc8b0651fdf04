"""The boosting loop. Python owns the rounds and the stopping; C does the work of each round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.bins import Bins, Edges
from manyleaf.core.booster import BinnedExamples, Booster, Settings
from manyleaf.core.trees import Trees
from manyleaf.tables.schema import Schema
from manyleaf.training.objective import Objective, fit_objective
from manyleaf.training.subsets import Subset

# A smaller fall in the overall loss is float32 rounding, and no reason to go on.
_SMALLEST_IMPROVEMENT = 1e-7

# Takes the round, the training loss and the validation loss. It may raise to stop the run.
OnRound = Callable[[int, float, float | None], None]


@dataclass(frozen=True)
class Run:
    objective: Objective
    rounds_kept: int
    # (rounds run, training and maybe validation, leaf width). Rounds past the best are included.
    losses: NDArray[np.float64]


@dataclass(frozen=True)
class Boosting:
    """What the runs of one training share."""

    schema: Schema
    edges: Edges
    settings: Settings

    def run(
        self,
        training: Subset,
        validation: Subset | None,
        rounds: int,
        patience: int | None,
        on_round: OnRound,
    ) -> tuple[Trees, Run]:
        """With `patience`, stops that many rounds after the best and keeps the trees up to it."""
        objective = fit_objective(
            self.schema, training.examples.targets, training.rows, training.weights()
        )
        history = []
        best_loss, kept = np.inf, 1
        with Booster(
            self.settings,
            self._prepare(training, objective),
            self._prepare(validation, objective) if validation else None,
        ) as booster:
            for number in range(1, rounds + 1):
                history.append(booster.step())
                training_loss, *others = map(objective.overall, history[-1])
                on_round(number, training_loss, others[0] if others else None)
                if patience is None:
                    kept = number
                elif others[0] < best_loss - _SMALLEST_IMPROVEMENT:
                    best_loss, kept = others[0], number
                elif number - kept >= patience:
                    break
        return booster.trees.take(kept), Run(objective, kept, np.array(history))

    def _prepare(self, subset: Subset, objective: Objective) -> BinnedExamples:
        examples = subset.examples
        return BinnedExamples(
            Bins(examples.features, subset.rows, self.edges, self.settings.threads),
            objective.heads(examples.targets, subset.rows),
            subset.weights(),
        )
