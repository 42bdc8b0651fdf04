"""A temporary folder for a service's copies of files, which a crash leaves only until the next."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "manyleaf-scratch-"


@contextmanager
def own_scratch() -> Iterator[None]:
    """It becomes the temporary folder of this process and its children."""
    for stale in Path(tempfile.gettempdir()).glob(f"{_PREFIX}????????/in-use"):
        with suppress(OSError), stale.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(stale.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as folder,
        Path(folder, "new").open("w") as lock,
    ):
        # Locked before it has the name that others look for.
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path(lock.name).rename(Path(folder, "in-use"))
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        yield
