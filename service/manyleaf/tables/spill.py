"""Matrices too large to hold, as nameless temporary files that pass for arrays."""

import mmap
import os
import tempfile
import threading
import time
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

LARGE_BYTES = 512 << 20
_SECONDS_BETWEEN_RELEASES = 0.02


def is_large(shape: tuple[int, int], dtype: DTypeLike) -> bool:
    return shape[0] * shape[1] * np.dtype(dtype).itemsize >= LARGE_BYTES


def on_disk(shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    """Its columns lie one after another."""
    size = max(shape[0] * shape[1] * np.dtype(dtype).itemsize, 1)
    with tempfile.TemporaryFile() as file:
        # Otherwise a full disk would kill the process at some later write.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        memory = mmap.mmap(file.fileno(), size)
    threading.Thread(target=_keep_releasing, args=[weakref.ref(memory)], daemon=True).start()
    return np.ndarray(shape, dtype, memory, order="F")


def _keep_releasing(reference: weakref.ref[mmap.mmap]) -> None:
    """Pages that were touched would count as the process's own. The system still caches them."""
    while (memory := reference()) is not None:
        memory.madvise(mmap.MADV_DONTNEED)
        del memory
        time.sleep(_SECONDS_BETWEEN_RELEASES)
