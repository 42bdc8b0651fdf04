"""A folder of files that survive a power cut once they are written."""

import os
import uuid
from contextlib import closing, suppress
from pathlib import Path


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


class Draft:
    """A file being written. It appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unfinished = _unfinished(path)
        self.stream = self._unfinished.open("wb")

    def write(self, chunk: bytes | memoryview) -> None:
        self.stream.write(chunk)

    def commit(self) -> None:
        """The file is on disk when this returns."""
        self.stream.flush()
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
