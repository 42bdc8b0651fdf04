"""A linear term of the raw scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import pointer


@dataclass(frozen=True)
class Linear:
    """Adds `(clip(x, low, high) - centre) @ weights`. A missing value adds nothing."""

    inputs: NDArray[np.int32]  # (terms,)
    ranges: NDArray[np.float64]  # (terms, 3): low, centre and high
    weights: NDArray[np.float64]  # (terms, outputs)

    def fields(self, outputs: int) -> tuple[Any, ...]:
        terms = len(self.inputs)
        return (
            terms,
            pointer(self.inputs, np.int32, (terms,)),
            pointer(self.ranges, np.float64, (terms, 3)),
            pointer(self.weights, np.float64, (terms, outputs)),
        )
