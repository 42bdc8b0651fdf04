"""Poisson, Tweedie and gamma deviance, of targets divided by their mean."""

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import Head
from manyleaf.training.losses.block import Block
from manyleaf.training.subsets import Subset

# What a target that is always zero is taken to have as its mean.
_SMALLEST_MEAN = 1e-12
# A validation target may lie anywhere; beyond this its loss would not fit a float32 sum.
_FARTHEST = 1e12


class Tweedie(Block):
    metric = "deviance"

    def _fit(self, training: Subset) -> None:
        loss = self.plan.losses[self.targets[0]]
        self._power = {"poisson": 1.0, "gamma": 2.0}.get(loss, self.plan.recipe.tweedie_power)
        self._check(training)
        mean, spread = training.centre_and_scale()
        self._mean = np.where(mean > 0, mean, _SMALLEST_MEAN)
        self.offset, self.counts = np.log(self._mean), spread > 0
        self.balance = (self._mean / np.where(self.counts, spread, self._mean)) ** 2
        start = 1 / (2 - self._power) - 1 / (1 - self._power) if 1 < self._power < 2 else 1.0
        self._baseline = np.maximum(start + self._floors(training), 1e-12)

    def _check(self, subset: Subset) -> None:
        if self._power == 2:
            self._require(subset, subset.targets() > 0, "values above zero")
        self._require(subset, subset.targets() >= 0, "values of zero or more")

    def _relative(self, subset: Subset) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.minimum(subset.targets() / self._mean, _FARTHEST))

    def _head(self, subset: Subset) -> Head:
        self._check(subset)
        head = Head("tweedie", len(subset), self.width, self._power)
        head.targets[:] = self._relative(subset)
        return head

    def floors(self, subset: Subset) -> Floats:
        return self._floors(subset.for_targets(self.targets))

    def _floors(self, subset: Subset) -> Floats:
        y, power = self._relative(subset), self._power
        if 1 < power < 2:
            return subset.column_means(y ** (2 - power) / ((1 - power) * (2 - power)))
        log = np.log(np.where(y > 0, y, 1))
        return subset.column_means(y * (log - 1) if power == 1 else -log - 1)

    def by_unit(self, losses: Floats) -> Floats:
        # Like a standardised RMSE, this is 1 for the mean.
        return np.sqrt(np.maximum(losses, 0) / self._baseline)

    def by_output(self, losses: Floats) -> Floats:
        return np.asarray(2 * losses * self._mean ** (2 - self._power))
