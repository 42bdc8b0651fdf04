"""Row weights."""

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.columns import Column
from manyleaf.tables.messages import error_at, show

_REMEDY = "a weight is a finite number, zero or more"


def encode_weights(column: Column) -> NDArray[np.float64]:
    weights = np.asarray(column.numbers(_REMEDY), np.float64)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        index = int(valid.argmin())
        found = "missing" if np.isnan(weights[index]) else show(column.cell(index))
        raise error_at(index, column.name, f"the weight is {found}; {_REMEDY}")
    if not weights.any():
        raise error_at(None, column.name, "every weight is zero; give some row a positive weight")
    return weights
