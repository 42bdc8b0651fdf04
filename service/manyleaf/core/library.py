"""The compiled library: its statuses and its kernel sets."""

import os
from itertools import count, takewhile

from manyleaf.core._native import ffi, lib
from manyleaf.errors import InputError

__all__ = ["active_kernels", "available_kernels", "check", "ffi", "lib", "use_kernels"]


def check(status: int, doing: str) -> None:
    if status == lib.ML_NO_MEMORY:
        raise MemoryError(f"there is not enough memory for {doing}")
    if status != lib.ML_OK:
        raise InputError(f"the data or the settings are outside the limits of {doing}")


def available_kernels() -> list[str]:
    """The kernel sets that this CPU can run, fastest first."""
    names = takewhile(bool, map(lib.ml_kernels_available, count()))
    return [ffi.string(name).decode() for name in names]


def active_kernels() -> str:
    return str(ffi.string(lib.ml_kernels_active()).decode())


def use_kernels(name: str) -> None:
    """Switches the whole process to one kernel set. All sets give the same results."""
    if lib.ml_kernels_use(os.fsencode(name)) != lib.ML_OK:
        raise InputError(
            f"this CPU has no kernel set {name!r}; unset MANYLEAF_KERNELS "
            f"or choose from {', '.join(available_kernels())}"
        )


if _forced := os.environ.get("MANYLEAF_KERNELS"):
    use_kernels(_forced)
