"""Training rows and the rows that judge them, binned once for every recipe that is tried."""

import zlib
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.bins import Bins
from manyleaf.core.linear import Linear
from manyleaf.training.binning import Binning
from manyleaf.training.plan import Plan
from manyleaf.training.ridge import fit_ridge
from manyleaf.training.subsets import Subset
from manyleaf.training.weighting import majority_rates


class Fold:
    """Recipes that share one must agree on `max_bins` and `majority_fraction`."""

    def __init__(
        self, plan: Plan, training: Subset, validation: Subset | None, threads: int
    ) -> None:
        recipe = plan.recipe
        fraction = recipe.majority_fraction
        self.sample_rates = majority_rates(training, fraction) if fraction < 1 else None
        self._plan = plan
        self.training, self.validation = training, validation
        self.sides = [training, validation] if validation else [training]
        self.binning = Binning(plan.schema, training, recipe.max_bins, recipe.random_state, threads)
        # (sides, targets): whether the side has a cell of it, and training one to learn it from.
        self.is_measured = np.array(
            [training.has_known() & side.has_known() for side in self.sides]
        )

    @cached_property
    def bins(self) -> list[Bins]:
        return [self.binning.bins(side) for side in self.sides]

    @cached_property
    def fingerprint(self) -> list[int]:
        """Of which rows each side has."""
        return [zlib.crc32(side.positions().tobytes()) for side in self.sides]

    @cached_property
    def ridge(self) -> tuple[NDArray[np.float64], Linear]:
        return fit_ridge(self._plan.schema, self.training, self._plan.recipe.random_state)
