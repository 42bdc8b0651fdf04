"""The other processes of a training, which hold the rest of its rows.

All of them run the same code, so they must make the same calls here in the same order.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manyleaf.core.library import ffi, lib

type Array = NDArray[Any]
type Join = Callable[[Array, Array], Array]

_TYPES: dict[int, np.dtype[Any]] = {
    lib.ML_INT32: np.dtype(np.int32),
    lib.ML_INT64: np.dtype(np.int64),
    lib.ML_DOUBLE: np.dtype(np.float64),
}


class Peers:
    """This base class has none."""

    is_alone = True

    def __init__(self) -> None:
        # What went wrong in a call from C.
        self._failure: BaseException | None = None
        # Fresh memory would cost more than the sums. Two sets take turns, since what one call
        # sends is known to have arrived only once the next has ended.
        self._memory: dict[tuple[int, int], Array] = {}
        self._turn = 0

    def joined(self, own: Array, join: Join) -> Array:
        """Every process's array, joined two at a time. Until the next call ends, `own` stays."""
        return own

    def total(self, own: ArrayLike) -> Array:
        return self.joined(np.array(own), np.add)

    def pooled(self, own: Any) -> Any:
        """Every process's values, by column. They are sorted apart, so no row can be told."""
        if self.is_alone:
            return own
        return self.joined(np.sort(own, axis=0), lambda *both: np.concatenate(both))

    def add_up(self) -> Any:
        """An ml_add_up. Call `check` after C has had it."""
        return ffi.NULL if self.is_alone else ffi.callback("ml_add_up", self._add_up)

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _add_up(self, pointers: Any, count: int, size: int, number: int) -> bool:
        try:
            self.check()
            dtype = _TYPES[number]
            blocks = [
                np.frombuffer(ffi.buffer(own, size * dtype.itemsize), dtype)
                for own in pointers[0:count]
            ]
            for block, total in zip(blocks, self._summed(blocks), strict=True):
                block[:] = total
        except BaseException as error:
            self._failure = error
        return self._failure is None

    def _summed(self, blocks: list[Array]) -> Array:
        def spare() -> Array:
            key, size = (self._turn, next(places)), len(blocks) * blocks[0].nbytes
            if len(self._memory.get(key, ())) < size:
                self._memory[key] = np.empty(size, np.uint8)
            return self._memory[key][:size].view(blocks[0].dtype).reshape(len(blocks), -1)

        self._turn, places = 1 - self._turn, itertools.count()
        return self.joined(np.stack(blocks, out=spare()), lambda a, b: np.add(a, b, out=spare()))


ALONE = Peers()
