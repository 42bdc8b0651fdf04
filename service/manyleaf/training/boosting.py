"""The boosting loop. Python owns the rounds and the stopping; C does the work of each round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.booster import BinnedExamples, Booster
from manyleaf.core.columns import Columns
from manyleaf.core.trees import Trees
from manyleaf.tables.schema import Schema
from manyleaf.training.binning import Binning
from manyleaf.training.objective import Objective, fit_objective
from manyleaf.training.presets import Recipe
from manyleaf.training.subsets import Subset

# A smaller fall in the overall loss is float32 rounding, and no reason to go on.
_SMALLEST_IMPROVEMENT = 1e-7

# Takes the round, the training loss and the validation loss. It may raise to stop the run.
OnRound = Callable[[int, float, float | None], None]


@dataclass(frozen=True)
class Run:
    objective: Objective
    columns: Columns
    rounds_kept: int
    # (rounds run, training and maybe validation, leaf width). Rounds past the best are included.
    losses: NDArray[np.float64]
    # By target: whether validation has a cell of it, and training one to learn it from.
    is_measured: NDArray[np.bool_]


@dataclass(frozen=True)
class Boosting:
    """What the runs of one training share."""

    schema: Schema
    recipe: Recipe
    threads: int

    def run(
        self,
        training: Subset,
        validation: Subset | None,
        rounds: int,
        patience: int | None,
        on_round: OnRound,
    ) -> tuple[Trees, Run]:
        """With `patience`, stops that many rounds after the best and keeps the trees up to it."""
        recipe, objective = self.recipe, fit_objective(self.schema, training)
        binning = Binning(self.schema, training, recipe.max_bins, recipe.random_state, self.threads)

        def prepared(subset: Subset) -> BinnedExamples:
            return BinnedExamples(binning.bins(subset), objective.heads(subset), subset.weights())

        is_trained = training.has_known()
        is_measured = is_trained & (validation or training).has_known()
        history = []
        best_loss, kept = np.inf, 1
        with Booster(
            recipe.settings(len(binning.columns), self.threads),
            prepared(training),
            prepared(validation) if validation else None,
        ) as booster:
            for number in range(1, rounds + 1):
                history.append(losses := booster.step())
                loss = objective.overall(losses[1], is_measured) if validation else None
                on_round(number, objective.overall(losses[0], is_trained), loss)
                if patience is None or loss is None:
                    kept = number
                elif loss < best_loss - _SMALLEST_IMPROVEMENT:
                    best_loss, kept = loss, number
                elif number - kept >= patience:
                    break
        run = Run(objective, binning.columns, kept, np.array(history), is_measured)
        return booster.trees.take(kept), run
