"""The few errors that scikit-learn, and code written for it, know by their words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from manyleaf.errors import InputError


class CellTypeError(InputError, TypeError):
    """A cell holds a container."""


@contextmanager
def worded_for_sklearn(estimator: Any, X: Any, *y: Any) -> Iterator[None]:
    """`y` is given when fitting."""
    try:
        yield
    except InputError as error:
        if y and y[0] is None:
            raise InputError("fit requires y to be passed, but the target y is None") from None
        if not isinstance(X, np.ndarray) or X.ndim != 2:
            raise
        if X.dtype.kind == "c":
            raise InputError(f"Complex data not supported: {error}") from None
        if X.dtype == object and any(isinstance(cell, dict | list) for cell in X.flat):
            raise CellTypeError(f"each argument must be a string or a number: {error}") from None
        if y and X.shape[1] == 0:
            found = f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            raise InputError(found) from None
        if not y and X.shape[1] != (wanted := estimator.n_features_in_):
            name = type(estimator).__name__
            found = (
                f"X has {X.shape[1]} features, but {name} is expecting {wanted} features as input"
            )
            raise InputError(f"{found}: {error}") from None
        raise
