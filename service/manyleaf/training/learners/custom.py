"""Gradient boosting under a Python function's gradients."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import BinnedExamples, Head
from manyleaf.errors import InputError
from manyleaf.training.learners.learner import Learner
from manyleaf.training.learners.truth import Truth

# Sums of squares of these must fit a float32.
_LARGEST = 1e15


class CustomLearner(Learner):
    """The function sees raw scores in the targets' own units. Curves show the task's usual loss."""

    def _prepare(self) -> list[BinnedExamples]:
        sides, self._is_regression = self.setup.sides, self.setup.plan.schema.task == "regression"
        self._truths = [Truth(self.blocks, side) for side in sides]
        self._heads = [Head("given", len(side.subset), self.width) for side in sides]
        own = self.outputs[-self.width :]
        self._centre = self.offset[-self.width :]
        self._starts = [
            self._centre if side.start is None else side.start[:, own] for side in sides
        ]
        if self._is_regression:
            self._spread, self.scale = self.scale, np.ones(self.width)
            self._targets = sides[0].subset.for_targets(own).targets().astype(np.float64)
        else:
            self._targets = self._truths[0].values.astype(np.float64)
        if self._is_regression and (weights := self._truths[0].cell_weights) is not None:
            # A gap is held as 0, which the function may not take, or may mix into other targets.
            self._targets = np.where(weights > 0, self._targets, self._centre)
        self._targets.flags.writeable = False
        self._derivatives = self._heads[0].share("gradients"), self._heads[0].share("hessians")
        self._differentiate()
        if self._is_regression and self.width > 1:
            # The targets are not standardised, so their first gradients stand in for their units.
            gradients, hessians = (own.astype(np.float64) for own in self._derivatives)
            noise = (gradients**2).sum(axis=0) / np.maximum(hessians.sum(axis=0), 1e-30)
            self._column_weights /= np.where(noise > 0, noise, 1)
        pairs = zip(sides, self._heads, strict=True)
        return [BinnedExamples(side.bins, [head], side.weights) for side, head in pairs]

    def _raw(self, side: int) -> Floats:
        return np.asarray(self._starts[side] + self._heads[side].scores)

    def _differentiate(self) -> None:
        function = cast(Callable[..., Any], self.setup.plan.recipe.loss)
        found, shape = function(self._targets, self._raw(0)), self._targets.shape
        try:
            gradients, hessians = (np.asarray(cells, np.float64) for cells in found)
        except TypeError, ValueError:
            gradients = hessians = np.empty(0)
        allowed = {shape, shape[:1]} if self.width == 1 else {shape}
        if not {gradients.shape, hessians.shape} <= allowed:
            raise InputError(
                f"the loss function must return gradients and Hessians, each of shape {shape}"
            )
        gradients, hessians = gradients.reshape(shape), hessians.reshape(shape)
        if (
            not (abs(gradients) <= _LARGEST).all()
            or not ((hessians >= 0) & (hessians <= _LARGEST)).all()
        ):
            raise InputError(
                f"the loss function must return finite gradients and Hessians up to {_LARGEST:g}, "
                "and no negative Hessian"
            )
        weights = self._truths[0].cell_weights
        for shared, cells in zip(self._derivatives, (gradients, hessians), strict=True):
            shared[:] = cells if weights is None else cells * weights

    def step(self) -> Floats:
        losses = np.zeros_like(self._booster.step())
        self._differentiate()
        self._booster.refresh()
        for side, truth in enumerate(self._truths):
            raw = self._raw(side)
            answers = (
                (raw - self._centre) / self._spread if self._is_regression else truth.answers(raw)
            )
            losses[side] = truth.losses(answers)
        return losses

    def validation_sums(self) -> NDArray[Any]:
        return self._heads[-1].scores
