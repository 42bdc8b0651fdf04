"""Discrete AdaBoost for one target, and SAMME (Zhu et al., 2009) when it has more classes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats, Memory
from manyleaf.core.booster import BinnedExamples, Head
from manyleaf.model.report import Votes
from manyleaf.training.learners.learner import Learner
from manyleaf.training.learners.truth import Truth

# What a tree with no error is taken to have, so that its vote is finite.
_LOWEST_ERROR = 1e-10
# A row is a suspect if its weight is on average this many times what it started with.
_SUSPECT_GROWTH = 5.0
_MOST_SUSPECTS = 100


class AdaBoostLearner(Learner):
    """A leaf holds its tree's vote for its class. Two classes' votes add up to log odds."""

    def _prepare(self) -> list[BinnedExamples]:
        sides = self.setup.sides
        self.offset = np.zeros_like(self.offset)
        self._truths = [Truth(self.blocks, side) for side in sides]
        truth, rows = self._truths[0], len(sides[0].subset)
        self._classes = truth.values.argmax(axis=1) if self.width > 1 else truth.values[:, 0] > 0
        weights = np.ones(rows) if sides[0].weights is None else sides[0].weights.astype(np.float64)
        self._first_weights = (
            weights if truth.cell_weights is None else weights * truth.cell_weights[:, 0]
        )
        self._weights, self._weight_sums = self._first_weights.copy(), np.zeros(rows)
        self._shared_weights = self._weights.astype(np.float32)
        self._sums = [np.zeros(own.values.shape, np.float32) for own in self._truths]
        self._row_leaves = [np.empty(len(side.subset), np.int32) for side in sides]
        recipe = self.setup.plan.recipe
        shares = recipe.subsample, recipe.colsample_bytree, recipe.max_features or 0
        self._draws = min(shares) < 1 or recipe.random_thresholds or recipe.sketch > 0
        self._errors: list[float] = []
        self._votes: list[float] = []
        heads = [Head("given", len(side.subset), self.width) for side in sides]
        heads[0].share("gradients")[:] = (0.5 if self.width == 1 else 0) - truth.values
        examples = zip(sides, heads, (self._shared_weights, None), self._row_leaves, strict=False)
        return [BinnedExamples(side.bins, [head], w, leaves) for side, head, w, leaves in examples]

    def step(self) -> Floats:
        losses = np.zeros_like(self._booster.step())
        values, classes = self._booster.trees.newest_values(), max(2, self.width)
        chosen = values.argmax(axis=1) if self.width > 1 else values[:, 0] > 0
        leaves = [np.maximum(own, ~own) for own in self._row_leaves]
        is_wrong = chosen[leaves[0]] != self._classes
        total = self._first_weights.sum()
        error = float((self._weights * is_wrong).sum() / total)
        bounded = min(max(error, _LOWEST_ERROR), 1 - _LOWEST_ERROR)
        odds = (1 - bounded) / bounded * (classes - 1)
        vote = self.setup.plan.recipe.learning_rate * math.log(max(odds, 1.0))
        # Without random draws, a tree that is no better than chance would come again and again.
        self.is_exhausted = error < _LOWEST_ERROR or (vote < _LOWEST_ERROR and not self._draws)
        self._errors.append(error)
        self._votes.append(vote)

        values[:] = vote * (
            chosen[:, None] == np.arange(classes) if self.width > 1 else 2 * chosen[:, None] - 1
        )
        for side, (truth, sums) in enumerate(zip(self._truths, self._sums, strict=True)):
            sums += values.take(leaves[side], axis=0)
            losses[side] = truth.losses(truth.answers(sums))
        self._weights *= 1 + math.expm1(vote) * is_wrong
        self._weights *= total / self._weights.sum()
        self._weight_sums += self._weights
        self._shared_weights[:] = self._weights
        self._booster.refresh()
        return losses

    def validation_sums(self) -> NDArray[Any]:
        return self._sums[-1]

    def row_state(self, *, can_step: bool) -> list[NDArray[Any]]:
        return [self._weight_sums] + [self._weights, self._shared_weights, *self._sums] * can_step

    def saved(self, *, can_step: bool) -> list[Memory]:
        return [*super().saved(can_step=can_step), np.array([self._errors, self._votes])]

    def restore(self, saved: Iterator[memoryview], *, can_step: bool) -> None:
        super().restore(saved, can_step=can_step)
        self._errors, self._votes = np.frombuffer(next(saved)).reshape(2, -1).tolist()

    def votes(self, rounds: int) -> Votes:
        first = np.where(self._first_weights > 0, self._first_weights, np.inf)
        growth = self._weight_sums / len(self._votes) / first
        heaviest = (-growth).argsort(kind="stable")[:_MOST_SUSPECTS]
        suspects = heaviest[growth[heaviest] >= _SUSPECT_GROWTH]
        rows = self.setup.sides[0].subset.rows
        return Votes(
            errors=self._errors[:rounds],
            votes=self._votes[:rounds],
            suspect_rows=((suspects if rows is None else rows[suspects]) + 1).tolist(),
        )
