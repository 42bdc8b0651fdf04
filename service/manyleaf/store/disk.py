"""Files in a folder, which survive a power cut once they are written."""

import errno
import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

# Files leave this much of the disk to the database, which needs room even to delete them.
SPARE_BYTES = 16 << 20
_DRAFT_SUFFIX = re.compile(r"\.\d+\.part$")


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
        # Two attempts at one job may both be writing, from containers with the same process ids.
        self._unfinished = path.with_name(f"{path.name}.{secrets.randbits(48)}.part")
        self.stream = self._unfinished.open("xb")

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
        (self._root / name).unlink(missing_ok=True)
        self.delete_drafts(name)

    def delete_drafts(self, name: str) -> None:
        path = self._root / name
        for draft in path.parent.glob(f"{path.name}.*.part"):
            if _DRAFT_SUFFIX.sub("", draft.name) == path.name:
                draft.unlink(missing_ok=True)

    def delete_under(self, name: str, suffix: str) -> None:
        if (top := self._root / name).is_symlink():
            return
        for folder, _, files in top.walk(top_down=False):
            with suppress(OSError):
                for file in files:
                    if _DRAFT_SUFFIX.sub("", file).endswith(suffix):
                        (folder / file).unlink(missing_ok=True)
                folder.rmdir()
