"""A folder of files that survive a power cut once they are written."""

import os
import uuid
from contextlib import closing, suppress
from pathlib import Path


def new_key() -> str:
    return uuid.uuid4().hex


class Draft:
    """A file being written. It appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unfinished = path.with_suffix(".part")
        self._file = self._unfinished.open("wb")

    def write(self, chunk: bytes | memoryview) -> None:
        self._file.write(chunk)

    def commit(self) -> None:
        """The file is on disk when this returns."""
        self._file.flush()
        os.fsync(self._file.fileno())
        self._unfinished.replace(self._path)
        _sync_folder(self._path.parent)

    def close(self) -> None:
        self._unfinished.unlink(missing_ok=True)
        # On a full disk, closing fails just as the write before it did.
        with suppress(OSError):
            self._file.close()


class Files:
    """Keys come from new_key, never from a client."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self._folder = folder
        self._suffix = suffix
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)
        for unfinished in folder.glob("*.part"):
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


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
