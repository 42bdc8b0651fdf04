"""The training loss of any raw scores on some held-out rows, as C measures it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.bins import Bins, find_edges
from manyleaf.core.booster import BinnedExamples, Booster
from manyleaf.core.columns import Columns
from manyleaf.training.losses.choice import fit_blocks
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset


class Judge:
    """`training` gives the units, and the constant that serves as a baseline."""

    def __init__(
        self, plan: Plan, training: Subset, rows: Subset, is_measured: NDArray[np.bool_]
    ) -> None:
        self.rows, self.is_measured = rows, is_measured
        self._plan = plan = Plan(plan.schema, replace(plan.recipe, principal_components=None))
        self._blocks = fit_blocks(plan, np.arange(len(plan.schema.targets)), training)
        self._floors = np.concatenate([block.floors(rows) for block in self._blocks])
        weights = plan.weights * is_measured
        shares = np.concatenate([weights[own.unit_targets] * own.counts for own in self._blocks])
        self._shares = shares / (shares.sum() or 1)
        # A booster that never steps needs no features.
        nothing, columns = np.zeros((len(rows), 1), np.float32), Columns.numbers(1)
        self._bins = Bins(nothing, None, columns, find_edges(nothing[:1], None, columns, 2, 1), 1)

    def loss(self, raw: Floats) -> float:
        pairs = zip(self._blocks, self._losses(raw), strict=True)
        return float(
            (np.concatenate([block.by_unit(own) for block, own in pairs]) * self._shares).sum()
        )

    def scores(self, raw: Floats | None) -> dict[str, float | None]:
        """By output; None for one with no cell to measure. Without scores, the baseline's."""
        scores = np.empty(len(self._plan.output_targets))
        for block, own in zip(self._blocks, self._losses(raw), strict=True):
            scores[block.outputs] = block.by_output(own)
        known = np.where(self.is_measured[self._plan.output_targets], scores, np.array(None))
        return dict(zip(self._plan.model_schema.outputs, known.tolist(), strict=True))

    def _losses(self, raw: Floats | None) -> list[Floats]:
        heads = [block.head(self.rows, raw) for block in self._blocks]
        examples = BinnedExamples(self._bins, heads, self.rows.weights(), peers=self.rows.peers)
        settings = replace(self._plan.recipe.settings(1, 1), max_depth=1, sketch=1, leaf_outputs=0)
        booster = Booster(settings, examples, None, np.ones(examples.outputs))
        losses = booster.losses()[0] + self._floors
        booster.close()
        return np.split(losses, np.cumsum([block.width for block in self._blocks])[:-1])
