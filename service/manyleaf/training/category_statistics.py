"""Numbers that stand in for a category when there are too many to split as sets.

A category gets its frequency and its mean of each of a few signals from the targets. A training
row sees only the rows before it in a random order, and never its own target, or the trees would
learn to read the target back (ordered target statistics; Prokhorenkova et al., 2018).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.columns import Column
from manyleaf.tables.schema import Schema
from manyleaf.training import metrics
from manyleaf.training.standardise import centre_and_scale
from manyleaf.training.subsets import Subset

MAX_SIGNALS = 8
_BLOCK_CELLS = 1 << 20
_POWER_STEPS = 4
# The rows of prior that a category's mean is shrunk with.
_SMOOTHING_RANGE = 1.0, 100.0


class TargetSignals:
    """The centred outputs; if there are many, their first principal components.

    Products go through einsum, since BLAS gives other bits on other machines.
    """

    def __init__(self, schema: Schema, training: Subset, seed: int) -> None:
        self._schema = schema
        self._targets, self._known = training.targets(), training.known()
        cells = training.cell_weights()
        self._units: tuple[Any, Any] = (0.0, 1.0)
        if schema.task == "regression":
            centre, spread = centre_and_scale(self._targets, None, None, self._known)
            self._units = centre, np.where(spread > 0, spread, 1.0)
        rows, random = len(training), np.random.default_rng(seed)
        weights = training.weights()
        self.weights = np.ones(rows) if weights is None else weights.astype(np.float64)
        self.order = random.permutation(rows)

        step = max(1, _BLOCK_CELLS // len(schema.outputs))
        sample = self._outputs(self.order[:step])
        present = np.isfinite(sample)
        mean = np.nansum(sample, axis=0) / np.maximum(present.sum(axis=0), 1)
        directions = _main_directions(np.where(present, sample - mean, 0), random)
        blocks = (self._outputs(slice(at, at + step)) - mean for at in range(0, rows, step))
        values = np.hstack([np.einsum("ok,ik->oi", directions, np.nan_to_num(b)) for b in blocks])
        # (signals, rows): the values, and their weights if those are not just the rows'.
        self.value_weights: Floats | None = None
        if cells is None:
            means = np.average(values, axis=1, weights=self.weights)
        else:
            # A row counts for the share of a signal that it has, so a gap is no vote for the mean.
            by_target = np.add.reduceat(directions**2, self._first_outputs(), axis=1)
            shares = np.einsum("ot,it->oi", by_target, cells > 0)
            values /= np.where(shares > 0, shares, 1)
            self.value_weights = np.einsum("ot,it->oi", by_target, cells) * self.weights
            means = np.nan_to_num(metrics.mean(values.T, self.value_weights.T))
        self.values: Floats = values - means[:, None]

    def _first_outputs(self) -> NDArray[np.int64]:
        """By target."""
        counts = [len(target.classes) for target in self._schema.targets]
        return np.cumsum([0] + [count if count > 2 else 1 for count in counts[:-1]])

    def _outputs(self, rows: Any) -> Floats:
        """A column for each learned output, NaN where it is masked."""
        block: Floats = (self._targets[rows] - self._units[0]) / self._units[1]
        if self._known is not None:
            block[~self._known[rows]] = np.nan
        if self._schema.task != "multiclass":
            return block
        counts = [len(target.classes) for target in self._schema.targets]
        # Of two classes, one says it all.
        classes = [np.arange(count == 2, count) for count in counts]
        pairs = zip(block.T[:, :, None], classes, strict=True)
        return np.hstack([np.where(np.isnan(own), np.nan, own == each) for own, each in pairs])


def _main_directions(centred: Floats, random: np.random.Generator) -> Floats:
    """(signals, outputs), by subspace iteration."""
    outputs = centred.shape[1]
    if outputs <= MAX_SIGNALS:
        return np.eye(outputs)
    directions = random.uniform(-1, 1, (MAX_SIGNALS, outputs))
    for _ in range(_POWER_STEPS):
        directions = np.einsum("oi,ik->ok", np.einsum("ok,ik->oi", directions, centred), centred)
        for index, own in enumerate(directions):
            for earlier in directions[:index]:
                own -= (own * earlier).sum() * earlier
            own /= np.sqrt((own * own).sum()) or 1.0
    return directions


def category_statistics(
    input_: int, codes: NDArray[Any], categories: int, signals: TargetSignals
) -> Iterator[tuple[Column, Column]]:
    """Each statistic as a table by code, and as the training rows see it."""
    # Missing is one more category, the last.
    slots = np.nan_to_num(codes, nan=categories).astype(np.min_scalar_type(categories))
    sizes = np.bincount(slots, signals.weights, categories + 1)
    frequency = Column(input_, "lookup", sizes / sizes.sum())
    yield frequency, frequency

    order = signals.order[slots[signals.order].argsort(kind="stable")]
    counts = np.bincount(slots)
    firsts = (counts.cumsum() - counts).repeat(counts)

    def sums_before(values: Floats) -> Floats:
        running = np.r_[0, values[order][:-1].cumsum()]
        before: Floats = np.empty_like(running)
        before[order] = running - running[firsts]
        return before

    weights, sizes_before = signals.weights, sums_before(signals.weights)
    for index, signal in enumerate(signals.values):
        if signals.value_weights is not None:
            weights = signals.value_weights[index]
            sizes, sizes_before = np.bincount(slots, weights, categories + 1), sums_before(weights)
        weighted = signal * weights
        sums = np.bincount(slots, weighted, categories + 1)
        smoothing = _smoothing(sums, sizes, (weighted * signal).sum())
        yield (
            Column(input_, "lookup", sums / (sizes + smoothing)),
            Column(input_, "by_row", sums_before(weighted) / (sizes_before + smoothing)),
        )


def _smoothing(sums: NDArray[Any], sizes: NDArray[Any], squares: float) -> float:
    """The variance within categories over that between them, as one-way ANOVA estimates both."""
    seen, rows = sizes > 0, sizes.sum()
    explained = (sums[seen] ** 2 / sizes[seen]).sum()
    within = (squares - explained) / max(rows - seen.sum(), 1.0)
    between = (explained - within * seen.sum()) / (rows or 1.0)
    return float(np.clip(within / between if between > 0 else np.inf, *_SMOOTHING_RANGE))
