"""Gradient boosting of principal components, where targets have gaps or weights by cell."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import BinnedExamples, Head
from manyleaf.training.learners.learner import Learner
from manyleaf.training.losses.residuals import PrincipalComponents


class ComponentsLearner(Learner):
    """A row with a gap has no components to aim at. So each round takes the errors of the known
    targets, and projects those. Products go through einsum, whose bits no thread count changes."""

    def _prepare(self) -> list[BinnedExamples]:
        sides, block = self.setup.sides, cast(PrincipalComponents, self.blocks[0])
        subsets = [side.subset.for_targets(block.targets) for side in sides]
        self._axes = block.axes
        self._first_errors = [block.standardised(subset) for subset in subsets]
        self._root_shares = []
        for subset in subsets:
            weights = subset.total_weights()
            totals = weights.sum(axis=0)
            self._root_shares.append(np.sqrt(weights / np.where(totals > 0, totals, 1)))
        cells = subsets[0].cell_weights()
        self._cell_weights = np.ones((1, 1)) if cells is None else cells
        self._heads = [Head("given", len(subset), self.width) for subset in subsets]
        self._gradients = self._heads[0].share("gradients")
        # This bounds the Hessian in every direction, so no step overshoots.
        self._heads[0].share("hessians")[:] = self._cell_weights.max(axis=1, keepdims=True)
        self._differentiate()
        pairs = zip(sides, self._heads, strict=True)
        return [BinnedExamples(side.bins, [head], side.weights) for side, head in pairs]

    def step(self) -> Floats:
        losses = np.zeros_like(self._booster.step())
        self.resume()
        for side, root_shares in enumerate(self._root_shares):
            errors = self._errors(side) * root_shares
            inside = (self._projected(errors) ** 2).sum(axis=0)
            losses[side] = inside + max((errors**2).sum() - inside.sum(), 0) / self.width
        return losses

    def resume(self) -> None:
        self._differentiate()
        super().resume()

    def validation_sums(self) -> NDArray[Any]:
        return self._heads[-1].scores

    def _differentiate(self) -> None:
        self._gradients[:] = self._projected(self._errors(0) * self._cell_weights)

    def _errors(self, side: int) -> Floats:
        learned = np.einsum("ic,tc->it", self._heads[side].scores, self._axes)
        return np.asarray(self._first_errors[side] + learned)

    def _projected(self, errors: Floats) -> Floats:
        return np.asarray(np.einsum("it,tc->ic", errors, self._axes))
