"""Rows in the numeric form that training takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Examples:
    # (rows, features), float32 or float64, any strides; NaN is missing.
    features: NDArray[np.floating[Any]]
    # (rows, targets): finite floats for regression, else integer positions in Target.classes.
    targets: NDArray[Any]
    # (rows,), finite, not negative and not all zero.
    weights: NDArray[np.float64] | None = None
