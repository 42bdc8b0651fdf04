"""Answers for a Dask collection, worked out where its partitions are."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray


def by_partition(predict: Callable[[Any], NDArray[Any]], X: Any) -> NDArray[Any]:
    """A lazy Dask array, typed as the array that it stands for, with a chunk for each partition."""
    # Predicting no rows checks the columns at once, and gives the answers' form.
    if hasattr(X, "chunks"):
        form = predict(np.empty((0, X.shape[1])))
        chunks, dropped = (X.chunks[0], *form.shape[1:]), [1] if form.ndim == 1 else []
        answers = X.rechunk({1: -1}).map_blocks(
            predict, chunks=chunks, drop_axis=dropped, meta=form
        )
    else:
        answers = X.map_partitions(predict, meta=predict(X._meta), enforce_metadata=False)
    return cast(NDArray[Any], answers)
