"""What a model remembers of how its training rows were distributed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.histograms import Histograms

CALIBRATION_GROUPS = 16
CALIBRATION_FIELDS = ("rows", "predicted", "actual", "spread")


@dataclass(frozen=True)
class Profile:
    """Measured on a sample of the rows."""

    features: Histograms
    # (features,), encoded: the median, or the commonest category. NO_EDGE if none was present.
    typical: NDArray[np.float64]
    # (features,): the standard deviation, without the most extreme values.
    spreads: NDArray[np.float64]
    outputs: Histograms | None = None
    # (outputs, CALIBRATION_GROUPS, CALIBRATION_FIELDS): held-out rows in groups of like answers,
    # with the group's mean answer, and the mean and standard deviation of its targets.
    calibration: NDArray[np.float64] | None = None

    def without_answers(self) -> Profile:
        return Profile(self.features, self.typical, self.spreads)
