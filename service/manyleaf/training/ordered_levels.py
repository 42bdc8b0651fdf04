"""Ordered categories of which training lacks some, such as the size L between M and XL."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.trees import Trees
from manyleaf.model.model import Model
from manyleaf.training.subsets import Subset

# Its multiples' fractions cover 0 to 1 evenly, however few of them are taken.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def levels_seen(rows: Subset, feature: int, levels: int) -> NDArray[np.bool_]:
    codes = rows.feature(feature)
    return rows.peers.total(np.bincount(codes[codes == codes].astype(np.intp), None, levels)) > 0


def with_gaps_bridged(model: Model, rows: Subset) -> Model:
    """Spreads the thresholds that fall in a gap across it. No training row changes sides. A level
    in the gap goes with each neighbour in some of the trees, so its answer is between theirs."""
    gaps: list[tuple[int, int, int]] = []
    for index in np.flatnonzero([feature.ordered for feature in model.schema.features]).tolist():
        seen = levels_seen(rows, index, len(model.schema.features[index].categories))
        is_level = model.columns.is_kind("number") & (model.columns.arrays["column_input"] == index)
        gaps += [
            (column, low, high)
            for low, high in pairwise(np.flatnonzero(seen).tolist())
            if high > low + 1
            for column in np.flatnonzero(is_level).tolist()
        ]
    if not gaps:
        return model
    return model.changed(parts=[replace(p, trees=_bridged(p.trees, gaps)) for p in model.parts])


def _bridged(trees: Trees, gaps: list[tuple[int, int, int]]) -> Trees:
    columns, thresholds = trees.arrays["feature"], trees.arrays["threshold"].copy()
    for column, low, high in gaps:
        nodes = np.flatnonzero((columns == column) & (thresholds >= low) & (thresholds < high))
        thresholds[nodes] = low + (high - low) * ((np.arange(len(nodes)) + 1) * _GOLDEN_RATIO % 1)
    return Trees(trees.arrays | {"threshold": thresholds})
