"""How much freed memory a worker keeps. Only glibc's allocator needs to be told."""

import ctypes
import platform

_KEPT_BYTES = 256 << 20
# Larger blocks are mapped one by one. glibc allows up to 32 MiB.
_LARGEST_KEPT_BLOCK = 30 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def prepare_heap() -> None:
    """Before the process starts a thread."""
    if _GLIBC:
        # Threads would otherwise get arenas of their own, whose free ends no call gives back.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        # It would return each batch's buffers to the kernel, and fault them in again for the next.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(ctypes.c_size_t(0))
