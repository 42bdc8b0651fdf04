"""The repository's files, in a folder or in a bucket. Keys come from the server, never a client."""

import hashlib
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from manyleaf.store.bucket import Bucket
from manyleaf.store.disk import Disk, Draft
from manyleaf.store.errors import UnavailableError


def new_key() -> str:
    return uuid.uuid4().hex


def is_bucket(root: str) -> bool:
    return root.startswith("s3://")


@cache
def _shelf(root: str) -> Disk | Bucket:
    return Bucket(root) if is_bucket(root) else Disk(Path(root))


@dataclass(frozen=True)
class Blob:
    """One file. It appears whole or not at all, and an absent one raises FileNotFoundError."""

    root: str
    name: str

    def draft(self) -> Draft:
        return _shelf(self.root).draft(self.name)

    def write(self, content: bytes) -> None:
        with closing(self.draft()) as draft:
            draft.write(content)
            draft.commit()

    def read(self) -> bytes:
        return _shelf(self.root).read(self.name)

    def delete(self) -> None:
        _shelf(self.root).delete(self.name)

    def delete_drafts(self) -> None:
        """Those that killed processes have left."""
        _shelf(self.root).delete_drafts(self.name)

    def place(self, scratch: Path) -> Path:
        """Where the file is after `fetch`: in its own place, or as a copy in that folder."""
        return _shelf(self.root).place(self.name, scratch)

    def fetch(self, scratch: Path) -> Path:
        _shelf(self.root).fetch(self.name, scratch)
        return self.place(scratch)

    @contextmanager
    def local(self) -> Iterator[Path]:
        with scratch_for(self.root) as scratch:
            yield self.fetch(scratch)


@contextmanager
def scratch_for(root: str) -> Iterator[Path]:
    """A folder for copies. Files on disk need none, and a container may not allow one."""
    if not is_bucket(root):
        yield Path(root)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@dataclass(frozen=True)
class Files:
    root: str
    folder: str
    suffix: str = ""

    def __getitem__(self, key: str) -> Blob:
        return Blob(self.root, f"{self.folder}/{key}{self.suffix}")

    def within(self, folder: str) -> Files:
        return Files(self.root, f"{self.folder}/{folder}", self.suffix)

    def clear(self) -> None:
        """Removes the files with this suffix at any depth, and the folders that are then empty."""
        _shelf(self.root).delete_under(self.folder, self.suffix)


@dataclass(frozen=True)
class Sealed:
    """A version's file, with the checksum that the registry has for it."""

    owner: str
    blob: Blob
    sha256: str

    def read(self) -> bytes:
        fault: str | None = "it is not the file that was registered, or is damaged"
        try:
            if hashlib.sha256(content := self.blob.read()).hexdigest() == self.sha256:
                return content
        except OSError as error:
            fault = error.strerror or "there is no such file"
        raise UnavailableError(
            f"{self.owner} cannot be loaded from {Path(self.blob.name).name}: {fault}. "
            "Restore that file, or use another version"
        )
