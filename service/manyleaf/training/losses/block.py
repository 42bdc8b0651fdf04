"""What every loss provides."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import Head
from manyleaf.tables.messages import error_at, show
from manyleaf.training.plan import Plan, Positions
from manyleaf.training.subsets import Subset


class Block(ABC):
    """Some targets under one loss, fitted to the training rows.

    It fills some adjacent columns of a leaf. `offset + columns * scale`, or `@ scale` for a matrix,
    is the raw score of `outputs`. Early stopping sees it as units, by default one for each target.
    """

    metric: str
    offset: Floats
    scale: Floats

    def __init__(self, plan: Plan, targets: Positions, training: Subset) -> None:
        self.plan, self.targets, self.outputs = plan, targets, plan.outputs_of(targets)
        self.offset, self.scale = np.zeros(len(self.outputs)), np.ones(len(self.outputs))
        # By unit: the target that it is weighed as, and whether its loss says anything.
        self.unit_targets, self.counts = targets, np.ones(len(targets), bool)
        # Evens out what noise would gain in a split under each loss.
        self.balance: Floats | float = 1.0
        self._fit(training.for_targets(targets))

    @property
    def width(self) -> int:
        return len(self.scale)

    @property
    def column_units(self) -> Positions:
        return np.arange(self.width) * len(self.unit_targets) // self.width

    def head(self, subset: Subset, start: Floats | None = None) -> Head:
        """`start` is the subset's raw scores, if they are not the offsets."""
        own = subset.for_targets(self.targets)
        head = self._head(own)
        if (weights := own.cell_weights()) is not None:
            head.weigh_cells(weights.repeat(self.width // weights.shape[1], axis=1))
        if start is not None:
            moved = start[:, self.outputs] - self.offset
            head.scores += moved / self.scale if self.scale.ndim == 1 else moved[:, -1:]
        return head

    def floors(self, subset: Subset) -> Floats:
        """What C leaves out of each column's loss, because no score changes it."""
        return np.zeros(self.width)

    def by_unit(self, losses: Floats) -> Floats:
        """From the columns' losses, on a scale that makes targets comparable."""
        return losses

    def by_output(self, losses: Floats) -> Floats:
        """From (..., columns) losses to the metric, in the targets' own units."""
        return losses

    @abstractmethod
    def _fit(self, training: Subset) -> None: ...

    @abstractmethod
    def _head(self, subset: Subset) -> Head: ...

    def _require(self, subset: Subset, is_valid: NDArray[np.bool_], need: str) -> None:
        known = subset.known()
        is_valid = is_valid if known is None else is_valid | ~known
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            target = self.targets[column]
            problem = f"loss {self.plan.losses[target]} needs {need}, not "
            problem += f"{show(subset.targets()[row, column])}; correct it or choose another loss"
            row = row if subset.rows is None else subset.rows[row]
            raise error_at(int(row), self.plan.schema.target_names[target], problem)
