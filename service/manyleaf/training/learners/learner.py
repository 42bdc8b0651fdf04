"""What every method does: it grows the trees of one group of targets, a round at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats, Memory
from manyleaf.core.bins import Bins
from manyleaf.core.booster import BinnedExamples, Booster, Settings
from manyleaf.core.forest import Part
from manyleaf.errors import InputError
from manyleaf.training.losses.block import Block
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset


@dataclass(frozen=True)
class Rows:
    """The training rows or the validation rows, as every learner of a run gets them."""

    subset: Subset
    bins: Bins
    weights: NDArray[np.float32] | None
    # The raw scores of a model that is being continued.
    start: Floats | None


@dataclass(frozen=True)
class Setup:
    plan: Plan
    # Training, and then validation if there is any.
    sides: Sequence[Rows]
    settings: Settings
    # (columns, targets)
    directions: NDArray[np.int8] | None
    # Each training row's own chance of being drawn for a tree.
    sample_rates: NDArray[np.float32] | None


class Learner(ABC):
    """Its columns are its blocks' columns, end to end, and its units theirs."""

    def __init__(self, setup: Setup, blocks: Sequence[Block]) -> None:
        self.setup, self.blocks = setup, blocks
        bounds = accumulate((block.width for block in blocks), initial=0)
        self.spans = [
            (block, slice(*span)) for block, span in zip(blocks, pairwise(bounds), strict=True)
        ]
        self.outputs = np.concatenate([block.outputs for block in blocks])
        self.offset = np.concatenate([block.offset for block in blocks])
        self.scale = np.concatenate([block.scale for block in blocks])
        self.width = len(self.scale)
        self.unit_targets = np.concatenate([block.unit_targets for block in blocks])
        firsts = accumulate((len(block.unit_targets) for block in blocks), initial=0)
        self.column_units = np.concatenate(
            [block.column_units + first for block, first in zip(blocks, firsts, strict=False)]
        )
        # Set by a method that has nothing more to learn.
        self.is_exhausted = False
        self._column_weights = setup.plan.weights[self.unit_targets[self.column_units]]
        if not self._column_weights.any():
            self._column_weights[:] = 1
        sides = self._prepare()
        self._scores = [head.padded_scores for side in sides for head in side.heads]
        self._booster = self._make_booster(sides)
        # The losses before any tree, which tell one start from another.
        self.first_losses = self._booster.losses()

    @abstractmethod
    def _prepare(self) -> list[BinnedExamples]:
        """One for each of the setup's sides."""

    @abstractmethod
    def step(self) -> Floats:
        """Adds a tree. Returns the columns' losses, as Booster does."""

    @abstractmethod
    def validation_sums(self) -> NDArray[Any]:
        """What the trees so far add to the validation rows' columns."""

    def _make_booster(self, sides: Sequence[BinnedExamples]) -> Booster:
        settings, directions = self.setup.settings, self.setup.directions
        if directions is not None:
            directions = np.ascontiguousarray(directions[:, self.unit_targets[self.column_units]])
            if 0 < settings.sketch < self.width:
                raise InputError(
                    "monotone_constraints needs the exact search, since a sketch mixes the "
                    "outputs; set sketch to 0"
                )
        validation = sides[1] if len(sides) > 1 else None
        return Booster(
            settings,
            sides[0],
            validation,
            self._column_weights,
            directions,
            self.setup.sample_rates,
        )

    def to_outputs(self, sums: NDArray[Any]) -> Floats:
        return np.asarray(sums * self.scale if self.scale.ndim == 1 else sums @ self.scale)

    def by_unit(self, losses: Floats) -> Floats:
        if len(self.blocks) == 1:
            return self.blocks[0].by_unit(losses)
        return np.concatenate([block.by_unit(losses[span]) for block, span in self.spans])

    def by_output(self, losses: Floats) -> Floats:
        return np.concatenate([block.by_output(losses[..., s]) for block, s in self.spans], axis=-1)

    def freeze(self, units: NDArray[np.bool_]) -> None:
        self._column_weights[units[self.column_units]] = -1
        # Targets that counted for nothing choose the splits once the others are frozen.
        if not (self._column_weights > 0).any():
            self._column_weights[self._column_weights == 0] = 1

    def row_state(self, *, can_step: bool) -> list[NDArray[Any]]:
        """The arrays that the rounds change in place, and that are still needed."""
        return self._scores if can_step else []

    def saved(self, *, can_step: bool) -> list[Memory]:
        return [*self._booster.trees.saved(), *self.row_state(can_step=can_step)]

    def restore(self, saved: Iterator[memoryview], *, can_step: bool) -> None:
        """Takes what `saved` gave. `resume` must come before the next step."""
        self._booster.trees.restore(saved)
        for array in self.row_state(can_step=can_step):
            array[:] = np.frombuffer(next(saved), array.dtype).reshape(array.shape)

    def resume(self) -> None:
        self._booster.refresh()

    def close(self) -> None:
        self._booster.close()
        self._scores = []

    def part(self, rounds_by_unit: NDArray[np.int64]) -> Part:
        """Each unit's columns stop after its own round. This can be called only once."""
        trees, leaves = self._booster.trees.take(int(rounds_by_unit.max()))
        first_leaves = trees.first_leaves()[rounds_by_unit[self.column_units]]
        for first in np.unique(first_leaves)[:-1]:
            leaves.values[first:, first_leaves == first] = 0
        return Part(trees, leaves, self.outputs, self.scale)
