"""A linear term of the raw scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import pointer


@dataclass(frozen=True)
class Linear:
    """Adds `(clip(x, low, high) - centre) @ weights`, within limits. NaN adds nothing."""

    inputs: NDArray[np.int32]  # (terms,)
    ranges: NDArray[np.float64]  # (terms, 3): low, centre and high
    weights: NDArray[np.float64]  # (terms, outputs)
    # (2, outputs). Slopes that cancel on real rows need not on a row with a gap or a wild value.
    limits: NDArray[np.float64]

    def fields(self, outputs: int) -> tuple[Any, ...]:
        terms = len(self.inputs)
        return (
            terms,
            pointer(self.inputs, np.int32, (terms,)),
            pointer(self.ranges, np.float64, (terms, 3)),
            pointer(self.weights, np.float64, (terms, outputs)),
            pointer(self.limits, np.float64, (2, outputs)),
        )
