"""SciPy's sparse matrices. Whoever has one has imported SciPy, so this never needs to."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError


def is_sparse(data: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(data))


def canonical(matrix: Any) -> Any:
    """CSC of floats, with sorted indices and no duplicates. The caller's is never changed."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"X is sparse with shape {matrix.shape} and type {matrix.dtype}; "
            "give real numbers as (rows, features)"
        )
    if hasattr(matrix, "check_format"):
        # SciPy trusts the indices that a matrix was built from, and so does C.
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"X is not a valid sparse matrix: {error}") from None
    dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
    columns = matrix.tocsc().astype(dtype, copy=False)
    if not columns.has_canonical_format:
        columns = columns.copy()
        columns.sum_duplicates()
    return columns


def dense(matrix: Any) -> NDArray[np.float64]:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)
