"""Keeps NumPy's BLAS on the calling thread. Once woken, its own threads spin for a tenth of a
second, on the cores that the trees need."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit is the process's, so two callers at once would each restore the other's.
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small products. It is a decorator too, and cannot be nested."""
    with _lock, _libraries().limit(limits=1):
        yield


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")
