"""Which rows a run uses, named by position so that the features are never copied."""

from dataclasses import dataclass
from typing import Any, Self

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
        """A row of weight zero, or with no known target, is left out altogether: of the bins and
        the leaf sizes too."""
        weights = examples.weights
        if weights is not None and weights.max() > _MAX_WEIGHT:
            raise InputError(
                f"row {weights.argmax() + 1}: the weight {weights.max():g} is over the limit of "
                f"{_MAX_WEIGHT:g}; divide all the weights by one number"
            )
        counts = np.ones(len(examples.targets), bool) if weights is None else weights > 0
        if examples.known is not None:
            counts &= examples.known.any(axis=1)
        if not counts.any():
            raise InputError("no row has both a target and a weight above zero; give at least one")
        return cls(examples, None if counts.all() else counts.nonzero()[0])

    def __len__(self) -> int:
        return len(self.examples.targets if self.rows is None else self.rows)

    def take(self, by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row if self.rows is None else by_row[self.rows]

    def feature(self, index: int) -> NDArray[Any]:
        column: Any = self.examples.features[:, index : index + 1]
        return self.take((column if isinstance(column, np.ndarray) else column.toarray())[:, 0])

    def targets(self) -> NDArray[Any]:
        return self.take(self.examples.targets)

    def known(self) -> NDArray[np.bool_] | None:
        known = self.examples.known
        return None if known is None or (known := self.take(known)).all() else known

    def has_known(self) -> NDArray[np.bool_]:
        """By target, whether any of its cells is known."""
        known = self.known()
        width = self.examples.targets.shape[1]
        return np.ones(width, bool) if known is None else np.asarray(known.any(axis=0))

    def weights(self) -> NDArray[np.float32] | None:
        """A weight counts as that many rows. Shares are first scaled up to a mean of one, or the
        L2 penalty, which is in rows, would keep the trees from learning."""
        weights = self.examples.weights
        if weights is None:
            return None
        weights = self.take(weights)
        return (weights / min(1.0, weights.mean())).astype(np.float32)

    def sample(self, size: int, seed: int) -> "Subset":
        return self if len(self) <= size else self.split(size, seed)[1]

    def split(self, size: int, seed: int) -> tuple["Subset", "Subset"]:
        """The rest, and `size` rows drawn at random. Both keep their order."""
        is_drawn = np.zeros(len(self), bool)
        is_drawn[np.random.default_rng(seed).choice(len(self), size, replace=False)] = True
        return self.parted(is_drawn)

    def parted(self, is_drawn: NDArray[np.bool_]) -> tuple["Subset", "Subset"]:
        rows = np.arange(len(self)) if self.rows is None else self.rows
        return Subset(self.examples, rows[~is_drawn]), Subset(self.examples, rows[is_drawn])
