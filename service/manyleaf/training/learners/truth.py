"""For the methods whose gradients and losses are worked out in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import LinkKind, OutputMap
from manyleaf.training.learners.learner import Rows
from manyleaf.training.losses.block import Block
from manyleaf.training.metrics import LOWEST_PROBABILITY


class Truth:
    """Some rows' targets with a value for each column: standardised numbers, or 0 and 1."""

    def __init__(self, blocks: Sequence[Block], rows: Rows) -> None:
        heads = [block.head(rows.subset) for block in blocks]
        self._loss = heads[0].loss
        if self._loss == "softmax":
            cells = [head.targets[:, None] == np.arange(head.outputs) for head in heads]
        else:
            cells = [head.targets if self._loss == "logistic" else -head.scores for head in heads]
        self.values = np.hstack(cells, dtype=np.float32)
        by_target = [rows.subset.for_targets(block.targets).cell_weights() for block in blocks]
        self.cell_weights = None
        if any(own is not None for own in by_target):
            pairs = zip(by_target, cells, strict=True)
            self.cell_weights = np.hstack(
                [np.broadcast_to(1 if w is None else w, c.shape) for w, c in pairs],
                dtype=np.float32,
            )
        self._weights = (
            np.ones(len(self.values), np.float32) if rows.weights is None else rows.weights.copy()
        )
        links: dict[str, LinkKind] = {"logistic": "logistic", "softmax": "softmax"}
        own_links = tuple((links.get(head.loss, "identity"), head.outputs) for head in heads)
        self.answers = OutputMap(np.zeros(self.values.shape[1]), own_links).answers
        self._true_cells = self.values.nonzero() if self._loss == "softmax" else None

    def losses(
        self,
        sums: NDArray[Any],
        counts: NDArray[np.bool_] | None = None,
        shares: Any = 1.0,
        centre: Any = 0.0,
    ) -> Floats:
        """Each column's weighted mean loss, as C reports it, over the rows that count. The answers
        are `centre + sums * shares`, with a centre for each column and a share for each row."""
        weights = self._weights if counts is None else self._weights * counts
        width, cells = self.values.shape[1], self.cell_weights
        totals = weights.sum(dtype=np.float64) if cells is None else _weighted_sums(weights, cells)
        if self._true_cells is not None:
            rows, columns = self._true_cells
            answers = sums[rows, columns] * np.broadcast_to(shares, len(sums))[rows]
            own = _surprise(answers + np.broadcast_to(centre, width)[columns]) * weights[rows]
            summed = np.bincount(
                columns, own if cells is None else own * cells[rows, columns], width
            )
        else:
            gaps = centre + sums * np.reshape(shares, (-1, 1)) - self.values
            losses = _surprise(1 - abs(gaps)) if self._loss == "logistic" else gaps * gaps
            summed = _weighted_sums(weights, losses if cells is None else losses * cells)
        return np.asarray(summed / np.where(totals > 0, totals, 1.0))


def _surprise(probabilities: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(-np.log(np.maximum(probabilities, LOWEST_PROBABILITY)))


def _weighted_sums(weights: NDArray[Any], cells: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.einsum("i,ij->j", weights, cells, dtype=np.float64))
