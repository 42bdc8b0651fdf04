"""Losses of the difference between score and target, in units of the target's spread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.booster import Head
from manyleaf.model.report import Components
from manyleaf.tables.messages import error_at
from manyleaf.training.losses.block import Block
from manyleaf.training.standardise import write_residuals
from manyleaf.training.subsets import Subset

_LARGEST_TARGET = 1e302
_LARGEST = np.finfo(np.float64).max
_NORMAL_QUARTILE_RANGE = 1.349
_COMPLETION_STEPS = 30


class SquaredError(Block):
    metric = "rmse"

    def _fit(self, training: Subset) -> None:
        self.offset, spread = training.centre_and_scale()
        sizes = np.maximum(abs(self.offset), spread)
        if sizes.max() > _LARGEST_TARGET:
            problem = f"values beyond {_LARGEST_TARGET:g} could overflow an answer; rescale them"
            name = self.plan.schema.target_names[self.targets[sizes.argmax()]]
            raise error_at(None, name, problem)
        # A constant has no spread to measure its error in, so the overall loss leaves it out.
        self.counts = spread > 0
        self.scale = np.where(self.counts, spread, 1.0)

    def _head(self, subset: Subset) -> Head:
        head = Head("squared_error", len(subset), len(self.targets))
        write_residuals(subset.examples.targets, subset.rows, self.offset, self.scale, head.scores)
        return head

    def by_unit(self, losses: Floats) -> Floats:
        return np.sqrt(losses)

    def by_output(self, losses: Floats) -> Floats:
        return _rescaled(np.sqrt(losses), self.scale)


def _rescaled(losses: Floats, scale: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.minimum(losses * scale, _LARGEST)


class PrincipalComponents(SquaredError):
    """Components keep their own variances, so their squared errors add up to the targets'."""

    def _fit(self, training: Subset) -> None:
        super()._fit(training)
        self._spread = self.scale
        standard, weights = self.standardised(training), training.weights()
        known = training.known()
        shares_of_rows = np.ones(1) if weights is None else weights / weights.mean()
        weighted = standard if weights is None else standard * shares_of_rows[:, None]
        # Each covariance is over the rows that have both targets.
        pairs = len(standard) if known is None else (known.T * shares_of_rows * 1.0) @ known
        variances, axes = np.linalg.eigh(weighted.T @ standard / np.where(pairs, pairs, 1))
        variances, axes = variances[::-1].clip(0), axes[:, ::-1]
        shares = variances.cumsum() / variances.sum() if variances.any() else variances + 1
        wanted = self.plan.recipe.principal_components or 1
        count = int(min(wanted if wanted >= 1 else shares.searchsorted(wanted) + 1, len(axes)))
        axes = axes[:, :count]
        if known is not None:
            standard, centre, axes = _completed(standard, known, weights, axes)
            self.offset = self.offset - centre * self._spread * self.counts
        self.axes = axes * np.sign(axes[abs(axes).argmax(axis=0), range(count)])
        self.scale = np.ascontiguousarray(self.axes.T * self._spread * self.counts)
        self._varying = max(1, int(self.counts.sum()))
        self.unit_targets = self.targets[[training.known_counts().argmax()]]
        self.counts = np.ones(1, bool)
        names = [self.plan.schema.target_names[target] for target in self.targets]
        errors = _rescaled(np.sqrt(self._lost(training, standard)), self._spread).tolist()
        self.report = Components(
            count=count,
            variance_kept=float(shares[count - 1]),
            reconstruction_errors=dict(zip(names, errors, strict=True)),
        )

    def standardised(self, subset: Subset) -> Floats:
        """The errors of the offsets, in units of the spreads; zero in a gap."""
        residuals = np.empty((len(subset), len(self.targets)), np.float32)
        write_residuals(subset.examples.targets, subset.rows, self.offset, self._spread, residuals)
        known = subset.known()
        return (residuals if known is None else residuals * known).astype(np.float64)

    def _lost(self, subset: Subset, standard: Floats) -> Floats:
        """Each target's mean square outside the components."""
        return subset.column_means((standard - standard @ self.axes @ self.axes.T) ** 2)

    def _head(self, subset: Subset) -> Head:
        head = Head("squared_error", len(subset), self.width)
        head.scores[:] = self.standardised(subset) @ self.axes
        return head

    def floors(self, subset: Subset) -> Floats:
        subset = subset.for_targets(self.targets)
        return np.full(self.width, self._lost(subset, self.standardised(subset)).sum() / self.width)

    def by_unit(self, losses: Floats) -> Floats:
        return np.array([np.sqrt(losses.sum() / self._varying)])

    def by_output(self, losses: Floats) -> Floats:
        # An estimate: it shares each component's error out as if the errors were unrelated.
        return _rescaled(np.sqrt(losses @ self.axes.T**2), self._spread)


def _completed(
    standard: Floats, known: NDArray[np.bool_], weights: NDArray[Any] | None, axes: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fills the gaps from the axes and fits the axes again, in turn, since moments that come from
    different rows do not quite agree. Gives the filled and centred cells, the centre, the axes."""
    centre, centred = np.zeros(len(axes)), standard
    for _ in range(_COMPLETION_STEPS):
        filled = np.where(known, standard, centre + centred @ axes @ axes.T)
        centre = np.average(filled, axis=0, weights=weights)
        centred = filled - centre
        weighted = centred if weights is None else centred * weights[:, None]
        axes = np.linalg.qr(weighted.T @ (centred @ axes)).Q
    return centred, centre, axes


class Quantiles(SquaredError):
    """The spread comes from the quartiles, so that a wild target cannot stretch it."""

    metric = "pinball"

    def _levels(self) -> list[float]:
        return self.plan.recipe.quantiles or []

    def _fit(self, training: Subset) -> None:
        super()._fit(training)
        levels = self._levels()
        found = np.array(
            [_quantiles(*column, [0.25, 0.75, *levels]) for column in training.known_columns()]
        )
        spread = (found[:, 1] - found[:, 0]) / _NORMAL_QUARTILE_RANGE
        self.offset = found[:, 2:].ravel()
        self.scale = np.where(spread > np.finfo(np.float64).tiny, spread, self.scale).repeat(
            len(levels)
        )
        self._parameters = np.tile(levels, len(self.targets))
        self.balance = 1 / (self._parameters * (1 - self._parameters))

    def _head(self, subset: Subset) -> Head:
        return self._filled(Head("quantile", len(subset), self.width, self._parameters), subset)

    def _filled(self, head: Head, subset: Subset) -> Head:
        step = len(self._levels())
        for own in (slice(first, None, step) for first in range(step)):
            units = self.offset[own], self.scale[own]
            write_residuals(subset.examples.targets, subset.rows, *units, head.scores[:, own])
        return head

    def by_unit(self, losses: Floats) -> Floats:
        # Twice the pinball loss of the median is the absolute error.
        return np.asarray(2 * losses.reshape(len(self.targets), -1).mean(axis=1))

    def by_output(self, losses: Floats) -> Floats:
        return _rescaled(losses, self.scale)


def _quantiles(values: NDArray[Any], weights: NDArray[Any] | None, levels: list[float]) -> Floats:
    if not len(values):
        return np.zeros(len(levels))
    values = values.astype(np.float64)
    if weights is None:
        return np.quantile(values, levels, method="averaged_inverted_cdf")
    # The middle between the quantile seen from below and from above, as for repeated rows.
    below, above = (
        np.quantile(sign * values, own, method="inverted_cdf", weights=weights)
        for sign, own in ((1, np.array(levels)), (-1, 1 - np.array(levels)))
    )
    return np.asarray(below / 2 - above / 2)


class AbsoluteError(Quantiles):
    metric = "mae"

    def _levels(self) -> list[float]:
        return [0.5]

    def by_output(self, losses: Floats) -> Floats:
        return _rescaled(2 * losses, self.scale)


class Huber(AbsoluteError):
    metric = "huber"

    def _fit(self, training: Subset) -> None:
        super()._fit(training)
        self.balance = 1 / min(1.0, self.plan.recipe.huber_delta) ** 2

    def _head(self, subset: Subset) -> Head:
        head = Head("huber", len(subset), self.width, self.plan.recipe.huber_delta)
        return self._filled(head, subset)

    def by_unit(self, losses: Floats) -> Floats:
        return np.sqrt(2 * losses)

    def by_output(self, losses: Floats) -> Floats:
        return _rescaled(_rescaled(losses, self.scale), self.scale)
