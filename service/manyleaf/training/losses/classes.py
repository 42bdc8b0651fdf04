"""The log loss of labels and of classes."""

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import Head
from manyleaf.training.losses.block import Block
from manyleaf.training.subsets import Subset

# Added to each class's rows, so that one that is never seen has finite log odds.
_PRIOR_ROWS = 0.01


class Labels(Block):
    metric = "log_loss"

    def _fit(self, training: Subset) -> None:
        labels, smoothing = training.targets(), self.plan.recipe.label_smoothing
        self._check(training)
        total = training.column_sums(np.ones((len(labels), 1), bool))
        positive = training.column_sums(labels) * (1 - smoothing) + total * smoothing / 2
        negative = np.maximum(total - positive, 0)
        self.offset = self._log_odds = np.log((positive + _PRIOR_ROWS) / (negative + _PRIOR_ROWS))

    def _check(self, subset: Subset) -> None:
        if self.plan.schema.task == "regression":
            self._require(subset, np.isin(subset.targets(), (0, 1)), "0 or 1")

    def _head(self, subset: Subset) -> Head:
        self._check(subset)
        head = Head("logistic", len(subset), self.width, self.plan.recipe.label_smoothing)
        head.scores[:] = self._log_odds.astype(np.float32)
        head.targets[:] = subset.targets()
        return head


class TwoClasses(Labels):
    """One log odds is learned; the two outputs are it and its negative."""

    def _fit(self, training: Subset) -> None:
        super()._fit(training)
        self.scale = np.array([[-1.0, 1.0]])
        self.offset = self._log_odds @ self.scale

    def by_output(self, losses: Floats) -> Floats:
        return losses.repeat(2, axis=-1)


class Classes(Block):
    """One target's."""

    metric = "log_loss"

    def _fit(self, training: Subset) -> None:
        sizes, smoothing = training.class_sizes(0, self.width), self.plan.recipe.label_smoothing
        sizes = sizes * (1 - smoothing) + sizes.mean() * smoothing + _PRIOR_ROWS
        self.offset = np.log(sizes / sizes.sum())

    def _head(self, subset: Subset) -> Head:
        head = Head("softmax", len(subset), self.width, self.plan.recipe.label_smoothing)
        head.scores[:] = self.offset.astype(np.float32)
        head.targets[:] = subset.targets()[:, 0]
        return head

    def by_unit(self, losses: Floats) -> Floats:
        return np.array([losses.sum()])
