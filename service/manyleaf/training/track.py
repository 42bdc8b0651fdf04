"""One learner's way through the rounds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from manyleaf.core.arrays import Floats, Memory
from manyleaf.training.learners.learner import Learner
from manyleaf.training.stopping import Stopping


@dataclass
class Track:
    learner: Learner
    stopping: Stopping
    # (sides, units): each unit's share of the overall loss.
    shares: Floats
    # Each round's losses by column, as Booster gives them. Rounds past the best are included, and
    # so are restored rounds that have yet to be replayed.
    history: list[Floats] = field(default_factory=list)
    rounds: int = 0
    by_unit: list[Floats] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        is_exhausted = self.learner.is_exhausted and self.rounds == len(self.history)
        return not (self.stopping.is_finished or is_exhausted)

    def losses_at(self, number: int) -> Floats:
        """A learner that stopped before that round keeps its last losses."""
        return self.history[min(number, self.rounds) - 1]

    def step(self) -> None:
        self.rounds += 1
        if self.rounds > len(self.history):
            self.history.append(self.learner.step())
        elif self.rounds == len(self.history):
            # A step readies the next round's gradients before its own losses freeze any output.
            self.learner.resume()
        losses = self.history[self.rounds - 1]
        self.by_unit = [self.learner.by_unit(own) for own in losses[: len(self.shares)]]

    def judge(self, losses: Floats) -> None:
        if (frozen := self.stopping.update(losses)) is not None:
            self.learner.freeze(frozen)

    def saved(self) -> list[Memory]:
        """What a replay needs. The learner's own state is apart."""
        return [np.array(self.history), bytes([self.learner.is_exhausted])]

    def restore(self, saved: Iterator[memoryview]) -> None:
        self.history = list(np.frombuffer(next(saved)).reshape(-1, 3, self.learner.width).copy())
        self.learner.is_exhausted = bool(next(saved)[0])
