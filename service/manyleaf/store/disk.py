"""Files in a folder, which survive a power cut once they are written."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

# Files leave this much of the disk to the database, which needs room even to delete them.
SPARE_BYTES = 16 << 20


def make_folder(path: Path) -> None:
    """For the server's user alone."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Draft:
    """A file being written. It appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Two attempts at one job may both be writing.
        self._unfinished = path.with_name(f"{path.name}.{os.getpid()}.part")
        self.stream = self._unfinished.open("wb")

    def write(self, chunk: bytes | memoryview) -> None:
        self.stream.write(chunk)
        check_room(self.path.parent)

    def commit(self) -> None:
        """The file is on disk when this returns."""
        self.stream.flush()
        check_room(self.path.parent)
        os.fsync(self.stream.fileno())
        self._unfinished.replace(self.path)
        sync(self.path.parent)

    def close(self) -> None:
        self._unfinished.unlink(missing_ok=True)
        # On a full disk, closing fails just as the write before it did.
        with suppress(OSError):
            self.stream.close()


class Disk:
    def __init__(self, root: Path) -> None:
        self._root = root

    def draft(self, name: str) -> Draft:
        path = self._root / name
        if not path.parent.exists():
            make_folder(path.parent)
        check_room(path.parent)
        return Draft(path)

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def place(self, name: str, _scratch: Path) -> Path:
        return self._root / name

    def fetch(self, name: str, _scratch: Path) -> None:
        (self._root / name).stat()

    def delete(self, name: str) -> None:
        (path := self._root / name).unlink(missing_ok=True)
        for unfinished in path.parent.glob(f"{path.name}.*.part"):
            unfinished.unlink(missing_ok=True)

    def folders_in(self, name: str) -> list[str]:
        return [path.name for path in (self._root / name).glob("*")]

    def delete_folder(self, name: str) -> None:
        shutil.rmtree(self._root / name, ignore_errors=True)
