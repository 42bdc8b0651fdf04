"""How many threads to use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from manyleaf.errors import InputError

MAX_THREADS = 256


def available_threads() -> int:
    """The CPUs this process may run on, or its cgroup's quota if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cpus or 1, _own_quota)


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is all CPUs and -2 all but one. None is all, too."""
    if n_jobs is None:
        return available_threads()
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all")
    return min(n_jobs, MAX_THREADS) if n_jobs > 0 else max(1, available_threads() + 1 + n_jobs)


def cgroup_quota(root: Path) -> int:
    """Whole CPUs granted by the tightest cgroup above this process. `root` is the file system's."""
    quotas = [MAX_THREADS]
    for folder in _cpu_cgroups(root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            # A folder has the files of one cgroup version; no limit is "max" or -1.
            with suppress(OSError, ValueError):
                text = " ".join((folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(max(1, quota // period))
    return min(quotas)


def _cpu_cgroups(root: Path) -> Iterator[Path]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                # A container sees its own group at the top, so the parents are read as well.
                group = PurePosixPath(name.lstrip("/"))
                for path in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / path


# Read once, so that no prediction waits for a file.
_own_quota = cgroup_quota(Path("/"))
