"""Gradient boosting under the losses that C knows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import BinnedExamples
from manyleaf.training.learners.learner import Learner


class GradientLearner(Learner):
    def _prepare(self) -> list[BinnedExamples]:
        self._floors = np.zeros((3, self.width))
        sides = []
        for floors, side in zip(self._floors, self.setup.sides, strict=False):
            heads = [block.head(side.subset, side.start) for block in self.blocks]
            sides.append(
                BinnedExamples(
                    side.bins,
                    heads,
                    side.weights,
                    None,
                    side.subset.peers,
                    side.subset.row_numbers(),
                )
            )
            floors[:] = np.concatenate([block.floors(side.subset) for block in self.blocks])
        for block, span in self.spans:
            self._column_weights[span] *= block.balance
        if self.setup.plan.recipe.eval_metric:
            self._validation_heads = sides[-1].heads
            self._first_scores = self._validation_scores()
        return sides

    def step(self) -> Floats:
        return self._booster.step() + self._floors

    def validation_sums(self) -> NDArray[Any]:
        return np.asarray(self._validation_scores() - self._first_scores)

    def _validation_scores(self) -> Floats:
        return np.hstack([head.scores for head in self._validation_heads], dtype=np.float64)
