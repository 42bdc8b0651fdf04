"""When each unit of a learner stops, and which of its rounds are kept."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats

type Mask = NDArray[np.bool_]

# A smaller fall in the overall loss is float32 rounding, and no reason to go on.
_SMALLEST_IMPROVEMENT = 1e-7
# A unit overfits when its loss rises above its best by this share, over the root of the number of
# its held-out rows. A smaller rise is mostly chance.
_OVERFIT_SHARE = 0.15


class Stopping(ABC):
    is_finished = False

    @abstractmethod
    def update(self, losses: Floats) -> Mask | None:
        """Takes a round's held-out losses by unit. Returns the units to freeze now, if any."""

    @abstractmethod
    def kept(self) -> NDArray[np.int64]:
        """By unit."""


class FixedRounds(Stopping):
    def __init__(self, rounds: NDArray[np.int64]) -> None:
        self._rounds, self._ends, self._number = rounds, set(rounds.tolist()), 0

    def update(self, losses: Floats) -> Mask | None:
        self._number += 1
        if self._number not in self._ends:
            return None
        self.is_finished = self._number == max(self._ends)
        return np.asarray(self._rounds == self._number)

    def kept(self) -> NDArray[np.int64]:
        return np.minimum(self._rounds, self._number)


class EarlyStopping(Stopping):
    """The units that are not frozen stop together, at the best round of their total. One that
    has no held-out `rows` keeps as many rounds as any other."""

    def __init__(
        self, shares: Floats, patience: int, rows: NDArray[np.int64], *, freezes: bool
    ) -> None:
        self._shares, self._patience = shares.copy(), patience
        self._is_measured = rows > 0
        self._margin = _OVERFIT_SHARE / np.sqrt(rows.clip(1))
        self._freezes = freezes and len(shares) > 1
        self._history: list[Floats] = []
        self._totals: list[float] = []
        self._best = 1
        self._own_best = np.ones(len(shares), np.int64)
        self._own_lowest = np.full(len(shares), np.inf)
        self._is_frozen = np.zeros(len(shares), bool)

    def update(self, losses: Floats) -> Mask | None:
        self._totals.append(float((losses * self._shares).sum()))
        number = len(self._totals)
        if self._totals[-1] < self._totals[self._best - 1] - _SMALLEST_IMPROVEMENT:
            self._best = number
        frozen = self._watch_units(losses, number) if self._freezes else None
        self.is_finished = number - self._best >= self._patience or bool(self._is_frozen.all())
        return frozen

    def _watch_units(self, losses: Floats, number: int) -> Mask | None:
        self._history.append(losses)
        is_better = (losses < self._own_lowest) & ~self._is_frozen
        self._own_best[is_better], self._own_lowest[is_better] = number, losses[is_better]
        frozen: Mask = self._overfits(losses) & (number - self._own_best >= self._patience)
        if not frozen.any():
            return None
        self._is_frozen |= frozen
        own = np.array([past[frozen] for past in self._history]) * self._shares[frozen]
        totals = self._totals - own.sum(axis=1)
        self._shares[frozen] = 0
        self._totals = totals.tolist()
        self._best = 1 + int((totals < totals.min() + _SMALLEST_IMPROVEMENT).argmax())
        return frozen

    def _overfits(self, losses: Floats) -> Mask:
        has_risen: Mask = losses > self._own_lowest + self._margin * abs(self._own_lowest)
        return has_risen & ~self._is_frozen

    def kept(self) -> NDArray[np.int64]:
        stops_alone = self._is_frozen
        if self._freezes:
            stops_alone = stops_alone | (
                self._overfits(self._history[self._best - 1]) & (self._own_best < self._best)
            )
        kept = np.where(stops_alone, self._own_best, self._best)
        # Once every unit with a share is frozen, the total has no best round for the rest.
        has_best = self._is_measured & (stops_alone | self._shares.any())
        return np.where(has_best, kept, kept.max(where=has_best, initial=1))


class Following(Stopping):
    """For a learner whose targets have no held-out value: it goes as far as the others do."""

    def __init__(self, leaders: Sequence[Stopping], units: int) -> None:
        self._leaders, self._units, self._number = leaders, units, 0

    def update(self, losses: Floats) -> None:
        self._number += 1
        self.is_finished = all(leader.is_finished for leader in self._leaders)

    def kept(self) -> NDArray[np.int64]:
        most = max((leader.kept().max() for leader in self._leaders), default=1)
        return np.full(self._units, min(most, self._number))
