"""Which rows a run uses, named by position so that the features are never copied."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection
from manyleaf.errors import InputError
from manyleaf.tables.examples import Examples

# Sums of weighted squares must fit a float32.
_MAX_WEIGHT = 1e10


@dataclass(frozen=True)
class Subset:
    examples: Examples
    rows: Selection

    @classmethod
    def weighing_anything(cls, examples: Examples) -> Self:
        """A row of weight zero is left out altogether: of the bins and the leaf sizes too."""
        weights = examples.weights
        if weights is not None and weights.max() > _MAX_WEIGHT:
            raise InputError(
                f"row {weights.argmax() + 1}: the weight {weights.max():g} is over the limit of "
                f"{_MAX_WEIGHT:g}; divide all the weights by one number"
            )
        return cls(examples, None if weights is None or weights.all() else weights.nonzero()[0])

    def __len__(self) -> int:
        return len(self.examples.features if self.rows is None else self.rows)

    def weights(self) -> NDArray[np.float32] | None:
        """A weight counts as that many rows. Shares are first scaled up to a mean of one, or the
        L2 penalty, which is in rows, would keep the trees from learning."""
        weights = self.examples.weights
        if weights is None:
            return None
        weights = weights if self.rows is None else weights[self.rows]
        return (weights / min(1.0, weights.mean())).astype(np.float32)

    def sample(self, size: int, seed: int) -> "Subset":
        return self if len(self) <= size else self.split(size, seed)[1]

    def split(self, size: int, seed: int) -> tuple["Subset", "Subset"]:
        """The rest, and `size` rows drawn at random. Both keep their order."""
        is_drawn = np.zeros(len(self), bool)
        is_drawn[np.random.default_rng(seed).choice(len(self), size, replace=False)] = True
        rows = np.arange(len(self)) if self.rows is None else self.rows
        return Subset(self.examples, rows[~is_drawn]), Subset(self.examples, rows[is_drawn])
