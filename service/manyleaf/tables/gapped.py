"""A sparse matrix as XGBoost reads one. Import this only when given one, as it needs SciPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array


class GappedMatrix(csc_array):  # type: ignore[misc]
    """Its absent cells are missing, not zero. SciPy gives its slices the same class."""

    absent_is_missing = True

    def toarray(self) -> NDArray[Any]:
        stored, cells = self.tocoo(), np.full(self.shape, np.nan, self.dtype)
        cells[stored.coords] = stored.data
        return cells
