"""Which rows a run uses, named by position so that the features are never copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection
from manyleaf.core.peers import Peers
from manyleaf.errors import InputError
from manyleaf.tables.examples import Examples
from manyleaf.training.standardise import centre_and_scale

# Sums of weighted squares must fit a float32.
_MAX_WEIGHT = 1e10


@dataclass(frozen=True)
class Subset:
    """Its length and its arrays are of this process's rows. Sums are over its peers' too."""

    examples: Examples
    rows: Selection

    @classmethod
    def weighing_anything(
        cls, examples: Examples, excluded: NDArray[np.bool_] | None = None
    ) -> Self:
        """A row that is excluded, weighs zero or has no known target is left out altogether: of
        the bins and the leaf sizes too."""
        weights, cells = examples.weights, examples.cell_weights
        for own in (weights, cells):
            if own is not None and own.max() > _MAX_WEIGHT:
                row = np.unravel_index(own.argmax(), own.shape)[0] + 1
                raise InputError(
                    f"row {row}: the weight {own.max():g} is over the limit of {_MAX_WEIGHT:g}; "
                    "divide all the weights by one number"
                )
        counts = np.ones(len(examples.targets), bool) if weights is None else weights > 0
        if excluded is not None:
            counts &= ~excluded
            if examples.known is not None and examples.known[~excluded].all():
                examples = replace(examples, known=None)
        if cells is not None:
            known = cells > 0 if examples.known is None else examples.known & (cells > 0)
            known = known if excluded is None else known & ~excluded[:, None]
            # As for rows' weights, shares are scaled up.
            total, count = examples.peers.total([cells[known].sum(), known.sum()])
            cells = cells / min(1.0, total / count if count else 1.0)
            examples = replace(examples, known=known, cell_weights=cells)
        if examples.known is not None:
            counts &= examples.known.any(axis=1)
        if not counts.any():
            raise InputError("no row has both a target and a weight above zero; give at least one")
        return cls(examples, None if counts.all() else counts.nonzero()[0])

    def __len__(self) -> int:
        return len(self.examples.targets if self.rows is None else self.rows)

    @property
    def peers(self) -> Peers:
        return self.examples.peers

    @property
    def size(self) -> int:
        return int(self.peers.total(len(self)))

    def row_numbers(self) -> NDArray[np.int32] | None:
        numbers = self.examples.row_numbers
        return None if numbers is None else self.take(numbers)

    def take(self, by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row if self.rows is None else by_row[self.rows]

    def positions(self) -> NDArray[np.int64]:
        return np.arange(len(self)) if self.rows is None else self.rows

    def features(self) -> Any:
        return self.take(self.examples.features)

    def cells(self, inputs: Sequence[int]) -> NDArray[np.float64]:
        """A dense copy of some features."""
        cells = self.features()[:, inputs]
        return np.array(cells if isinstance(cells, np.ndarray) else cells.toarray(), np.float64)

    def feature(self, index: int) -> NDArray[Any]:
        column: Any = self.examples.features[:, index : index + 1]
        return self.take((column if isinstance(column, np.ndarray) else column.toarray())[:, 0])

    def targets(self) -> NDArray[Any]:
        return self.take(self.examples.targets)

    def known(self) -> NDArray[np.bool_] | None:
        known = self.examples.known
        if known is None:
            return None
        known = self.take(known)
        return known if self.peers.total(not known.all()) else None

    def for_targets(self, positions: NDArray[np.integer[Any]]) -> Subset:
        """The same rows with some of the targets, which must be in order."""
        examples = self.examples
        if len(positions) == examples.targets.shape[1]:
            return self
        by_target = {name: getattr(examples, name) for name in ("targets", "known", "cell_weights")}
        some = {name: own[:, positions] for name, own in by_target.items() if own is not None}
        return Subset(replace(examples, **some), self.rows)

    def cell_weights(self) -> NDArray[Any] | None:
        """Each target cell's weight, apart from its row's: zero where it is missing."""
        known, cells = self.known(), self.examples.cell_weights
        if cells is None:
            return known
        return self.take(cells) if known is None else self.take(cells) * known

    def total_weights(self) -> NDArray[np.float64]:
        """(rows, targets): each cell's weight times its row's. It is read-only."""
        weights, cells = self.weights(), self.cell_weights()
        by_row = np.float64(1) if weights is None else weights[:, None].astype(np.float64)
        shape = len(self), self.examples.targets.shape[1]
        return np.broadcast_to(by_row if cells is None else by_row * cells, shape)

    def known_columns(self) -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
        """Each target's known values, and their weights."""
        weights, cells = self.weights(), self.cell_weights()
        for index, column in enumerate(self.targets().T):
            if cells is None:
                yield column, weights
            else:
                own = cells[:, index] * (1.0 if weights is None else weights)
                yield column[own > 0], own[own > 0]

    def class_sizes(self, target: int, classes: int) -> NDArray[np.float64]:
        """The weight of each class of a target."""
        ((column, weights),) = self.for_targets(np.array([target])).known_columns()
        return self.peers.total(np.bincount(column, weights, classes).astype(np.float64))

    def column_sums(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Weighted sums of values with a column for each target, or one for all."""
        weights, cells = self.weights(), self.cell_weights()
        values = values if cells is None else values * cells
        if weights is None:
            is_count = values.dtype.kind in "biu"
            sums = values.sum(axis=0, dtype=np.int32 if is_count else np.float64)
        else:
            sums = np.einsum("i,ij->j", weights, values, dtype=np.float64)
        return self.peers.total(np.asarray(sums, np.float64))

    def column_means(self, values: NDArray[Any]) -> NDArray[np.float64]:
        totals = self.column_sums(np.ones((len(self), 1), bool))
        return self.column_sums(values) / np.where(totals > 0, totals, 1.0)

    def centre_and_scale(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each target's weighted mean and standard deviation."""
        return centre_and_scale(
            self.examples.targets, self.rows, self.weights(), self.cell_weights(), self.peers
        )

    def has_known(self) -> NDArray[np.bool_]:
        """By target, whether any of its cells is known."""
        return self.known_counts() > 0

    def known_counts(self) -> NDArray[np.int64]:
        """By target."""
        known = self.known()
        width = self.examples.targets.shape[1]
        return np.full(width, self.size) if known is None else self.peers.total(known.sum(axis=0))

    def weights(self) -> NDArray[np.float32] | None:
        """A weight counts as that many rows. Shares are first scaled up to a mean of one, or the
        L2 penalty, which is in rows, would keep the trees from learning."""
        weights = self.examples.weights
        if weights is None:
            return None
        weights = self.take(weights)
        return (weights / min(1.0, float(self.peers.total(weights.sum())) / self.size)).astype(
            np.float32
        )

    def sample(self, size: int, seed: int) -> Subset:
        """About that many rows in all, if there are peers."""
        if self.size <= size:
            return self
        numbers, table = self.row_numbers(), int(self.peers.total(len(self.examples.targets)))
        wanted = size if numbers is None else size * table // self.size
        drawn = np.random.default_rng(seed).choice(
            len(self) if numbers is None else table, wanted, replace=False
        )
        places = np.sort(drawn) if numbers is None else np.flatnonzero(np.isin(numbers, drawn))
        return Subset(self.examples, places if self.rows is None else self.rows[places])

    def parted(self, is_drawn: NDArray[np.bool_]) -> tuple[Subset, Subset]:
        """The rest, and the rows that are drawn. Both keep their order."""
        rows = self.positions()
        return Subset(self.examples, rows[~is_drawn]), Subset(self.examples, rows[is_drawn])
