"""Operations on a model's parts: cutting them by round, pruning them, and joining two models'."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.columns import Columns
from manyleaf.core.forest import Part
from manyleaf.core.leaves import DenseLeaves


def round_count(parts: Sequence[Part]) -> int:
    return max((part.first_round + len(part.trees) for part in parts if len(part.trees)), default=0)


def cut_by_round(
    parts: Sequence[Part], columns: Columns, rounds: Sequence[int]
) -> Iterator[list[Part]]:
    """The parts' trees between each two adjacent rounds."""

    def pieces(part: Part) -> Iterator[Part]:
        bounds = np.clip(np.array(rounds) - part.first_round, 0, len(part.trees)).tolist()
        first_leaves = part.trees.first_leaves()[bounds]
        for trees, span in zip(
            part.trees.cut(bounds, columns), pairwise(first_leaves), strict=True
        ):
            # An average of fewer trees gives each a larger share.
            scale = part.scale * (len(part.trees) / max(len(trees), 1) if part.averages else 1)
            yield replace(part, trees=trees, leaves=part.leaves.between(*span), scale=scale)

    return map(list, zip(*map(pieces, parts), strict=True))


def pruned(parts: Sequence[Part], error: float) -> list[Part]:
    """Drops from each column the trees that move it least, while their largest values add up to at
    most `error`. Parts that share an output share that allowance."""
    sharers = np.bincount(np.concatenate([part.outputs for part in parts]))
    return [_pruned(part, error / sharers[part.outputs].max()) for part in parts]


def _pruned(part: Part, error: float) -> Part:
    if not len(part.trees):
        return part
    if part.scale.ndim == 2:
        # An output mixes the columns with weights whose squares add up to at most one.
        error /= np.sqrt(part.leaves.width)
    leaves, bounds = DenseLeaves.copied_from(part.leaves.dense().values), part.trees.first_leaves()
    moves = np.maximum.reduceat(abs(leaves.values), bounds[:-1]).astype(np.float64)
    order = moves.argsort(axis=0, kind="stable")
    totals = np.take_along_axis(moves, order, 0).cumsum(axis=0)
    is_dropped = np.empty(moves.shape, bool)
    np.put_along_axis(is_dropped, order, totals <= error * (len(moves) if part.averages else 1), 0)
    leaves.values[is_dropped.repeat(np.diff(bounds), axis=0)] = 0
    return replace(part, leaves=leaves)


def united(first: Columns, second: Columns) -> tuple[Columns, NDArray[np.int64]]:
    """The first columns and those of the second that are new, and where each second one is."""
    columns = list(first)
    places = {column.key(): place for place, column in enumerate(columns)}
    found = []
    for column in second:
        found.append(places.setdefault(column.key(), len(columns)))
        if found[-1] == len(columns):
            columns.append(column)
    return Columns.of(columns), np.array(found)
