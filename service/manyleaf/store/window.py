"""Histograms of the rows that one version has lately answered in this process."""

from collections.abc import Mapping
from random import Random
from time import time
from typing import Any

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.model.drift import Comparer, Counts
from manyleaf.model.model import Model

# The window moves by one of these at a time.
SLOTS = 6
# A slot counts every row up to a quota, which is this many cells within these numbers of rows.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1 << 17, 512, 2048
# Past it, each row stands for the slot's rows so far over this.
_SAMPLED = 512


class Window:
    """Past its quota, a slot counts a falling share of the rows, each with a larger weight. So the
    work grows with the logarithm of the traffic. Only the event loop adds rows."""

    def __init__(self, model: Model, seconds: float) -> None:
        self.comparer = Comparer(model)
        self._model, self._slot_seconds = model, seconds / SLOTS
        width = len(model.schema.features) + len(model.schema.outputs)
        self._quota = min(max(_CELLS // width, _FEWEST_ROWS), _MOST_ROWS)
        self._random = Random(0)
        self._slots: dict[int, Counts] = {}
        self._newest, self._rows, self._ends = Counts(model), 0, 0.0

    def add(self, matrix: Any, answers: Floats, unseen: Mapping[str, int]) -> None:
        if (now := time()) >= self._ends:
            self._begin_slot(int(now // self._slot_seconds))
        rows, counts = len(answers), self._newest
        self._rows = counts.cells[-3] = self._rows + rows
        if unseen:
            self.comparer.count_unseen(unseen, counts)
        weight = self._rows / _SAMPLED if self._rows > self._quota else 1
        if counted := int(rows / weight + self._random.random()):
            chosen = None
            if counted < rows:
                chosen = np.array(sorted(self._random.sample(range(rows), counted)), np.int64)
            self.comparer.count(matrix, answers, chosen, weight, counts)

    def cells(self) -> Floats | None:
        """Of Counts, or None if the window is empty. Any thread may ask."""
        oldest = time() // self._slot_seconds - SLOTS
        recent = [own.cells for number, own in self._slots.items() if number > oldest]
        return np.sum(recent, axis=0) if recent else None

    def _begin_slot(self, number: int) -> None:
        self._newest, self._rows = Counts(self._model), 0
        self._ends = (number + 1) * self._slot_seconds
        kept = {old: own for old, own in self._slots.items() if old > number - SLOTS}
        self._slots = kept | {number: self._newest}
