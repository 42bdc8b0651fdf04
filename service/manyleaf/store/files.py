"""A folder of files that survive a power cut once they are written."""

import os
import shutil
import uuid
from pathlib import Path
from typing import BinaryIO


def new_key() -> str:
    return uuid.uuid4().hex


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

    def stored_keys(self) -> set[str]:
        return {path.stem for path in self._folder.glob(f"*{self._suffix}")}

    def write(self, key: str, source: BinaryIO) -> None:
        """The file appears whole or not at all, and is on disk when this returns."""
        unfinished = self._folder / f"{key}.part"
        try:
            with unfinished.open("wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self.path(key))
        finally:
            unfinished.unlink(missing_ok=True)
        _sync_folder(self._folder)

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
