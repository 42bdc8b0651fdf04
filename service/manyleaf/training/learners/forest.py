"""A random forest: every tree is fitted to the targets themselves, and the leaves are averaged."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import BinnedExamples, Head
from manyleaf.core.forest import Part
from manyleaf.training.learners.learner import Learner
from manyleaf.training.learners.truth import Truth


class ForestLearner(Learner):
    """For classes, the squared error of their 0 and 1 columns is the Gini impurity."""

    def _prepare(self) -> list[BinnedExamples]:
        sides = self.setup.sides
        self._truths = [Truth(self.blocks, side) for side in sides]
        truth = self._truths[0]
        self._centre = np.zeros(self.width, np.float32)
        if self.setup.plan.schema.task != "regression":
            self._centre = truth.answers(self.offset[None, -self.width :])[0].astype(np.float32)
            is_pair = self.scale.ndim == 2
            self.offset = np.r_[1 - self._centre if is_pair else [], self._centre].astype(
                np.float64
            )
        # The booster adds each tree to the heads' scores, and leaves given gradients alone.
        fills_gaps = truth.cell_weights is not None
        self._heads = [Head("given", len(side.subset), self.width, fills_gaps) for side in sides]
        gradients = self._heads[0].share("gradients")
        gradients[:] = self._centre - truth.values
        if truth.cell_weights is not None:
            gradients *= truth.cell_weights
            self._heads[0].share("hessians")[:] = truth.cell_weights
        self._row_leaves = np.empty(len(gradients), np.int32)
        self._unseen_sums = np.zeros(gradients.shape, np.float32)
        self._unseen_counts = np.zeros(len(gradients), np.float32)
        examples = zip(sides, self._heads, (self._row_leaves, None), strict=False)
        return [
            BinnedExamples(side.bins, [head], side.weights, own) for side, head, own in examples
        ]

    def step(self) -> Floats:
        losses = np.zeros_like(self._booster.step())
        for side, (truth, head) in enumerate(zip(self._truths, self._heads, strict=True)):
            share = np.float32(1 / len(self._booster.trees))
            losses[side] = truth.losses(head.scores, None, share, self._centre)
        if self.setup.plan.recipe.oob_score:
            # A row that the tree saw has a negative leaf, which is clipped to the row of zeros.
            values = np.vstack([np.zeros_like(self._centre), self._booster.trees.newest_values()])
            self._unseen_sums += values.take(self._row_leaves + 1, axis=0, mode="clip")
            self._unseen_counts += self._row_leaves >= 0
            shares, is_unseen = 1 / np.maximum(self._unseen_counts, 1), self._unseen_counts > 0
            losses[2] = self._truths[0].losses(self._unseen_sums, is_unseen, shares, self._centre)
        return losses

    def row_state(self, *, can_step: bool) -> list[NDArray[Any]]:
        unseen = [self._unseen_sums, self._unseen_counts]
        return super().row_state(can_step=can_step) + unseen * self.setup.plan.recipe.oob_score

    def out_of_bag_scores(self) -> tuple[Floats, NDArray[np.bool_]]:
        """What the trees that did not see a training row add to it, and whether any did not."""
        counts = self._unseen_counts
        return self.to_outputs(self._unseen_sums / np.maximum(counts, 1)[:, None]), counts > 0

    def validation_sums(self) -> NDArray[Any]:
        return self._heads[-1].scores / len(self._booster.trees)

    def part(self, rounds_by_unit: NDArray[np.int64]) -> Part:
        part = super().part(rounds_by_unit)
        return replace(part, scale=part.scale / len(part.trees), averages=True)
