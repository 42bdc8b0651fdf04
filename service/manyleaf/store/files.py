"""A folder of files that survive a power cut once they are written."""

import errno
import hashlib
import os
import shutil
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from manyleaf.store.errors import UnavailableError

# Files leave this much of the disk to the database, which needs room even to delete them.
SPARE_BYTES = 16 << 20


def new_key() -> str:
    return uuid.uuid4().hex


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


@dataclass(frozen=True)
class Sealed:
    """A version's file, with the checksum that the registry has for it."""

    owner: str
    path: Path
    sha256: str

    def read(self) -> bytes:
        fault: str | None = "it is not the file that was registered, or is damaged"
        try:
            if hashlib.sha256(content := self.path.read_bytes()).hexdigest() == self.sha256:
                return content
        except OSError as error:
            fault = error.strerror
        raise UnavailableError(
            f"{self.owner} cannot be loaded from {self.path.name}: {fault}. "
            "Restore that file, or use another version"
        )


class Draft:
    """A file being written. It appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unfinished = _unfinished(path)
        self.stream = self._unfinished.open("wb")

    def write(self, chunk: bytes | memoryview) -> None:
        self.stream.write(chunk)
        check_room(self._path.parent)

    def commit(self) -> None:
        """The file is on disk when this returns."""
        self.stream.flush()
        check_room(self._path.parent)
        os.fsync(self.stream.fileno())
        self._unfinished.replace(self._path)
        sync(self._path.parent)

    def close(self) -> None:
        self._unfinished.unlink(missing_ok=True)
        # On a full disk, closing fails just as the write before it did.
        with suppress(OSError):
            self.stream.close()


class Files:
    """Keys come from the server, never from a client."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self._folder = folder
        self._suffix = suffix

    def prepare(self) -> None:
        """Only while nothing else writes to the folder."""
        make_folder(self._folder)
        for unfinished in self._folder.glob("*.part"):
            unfinished.unlink()

    def path(self, key: str) -> Path:
        return self._folder / f"{key}{self._suffix}"

    def draft(self, key: str) -> Draft:
        return Draft(self.path(key))

    def write(self, key: str, content: bytes) -> None:
        with closing(self.draft(key)) as draft:
            draft.write(content)
            draft.commit()

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)
        _unfinished(self.path(key)).unlink(missing_ok=True)


def _unfinished(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")
