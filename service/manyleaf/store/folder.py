"""The models folder: everything the service keeps."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from manyleaf.store.database import Database
from manyleaf.store.errors import FolderError, StorageError
from manyleaf.store.files import Files, make_folder

DATABASE_FILE = "registry.sqlite3"


class ModelsFolder:
    """One process owns it at a time. That one's children, and a backup, open it as guests."""

    def __init__(self, path: Path, *, as_guest: bool = False) -> None:
        self.path = path = path.expanduser().absolute()
        self.versions = Files(path / "versions", ".manyleaf")
        self.row_hashes = Files(path / "versions", ".rows")
        self.datasets = Files(path / "datasets", ".data")
        self.results = Files(path / "results", ".result")
        # A folder for each job that has run and not ended.
        self.checkpoints = path / "checkpoints"
        with ExitStack() as opened, _explained(path):
            if not as_guest:
                self._own(opened)
            elif not (path / DATABASE_FILE).is_file():
                raise FolderError(f"it has no {DATABASE_FILE}")
            try:
                self.database = Database(path / DATABASE_FILE)
            except StorageError:
                # On a full disk, that failure has freed the reserve.
                self.database = Database(path / DATABASE_FILE)
            opened.callback(self.database.close)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _own(self, opened: ExitStack) -> None:
        make_folder(self.path)
        # The kernel drops this lock with the process, so a crash leaves nothing stale.
        lock = opened.enter_context((self.path / "server.lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Reports and errors in the database quote users' data too.
        if not (self.path / DATABASE_FILE).exists():
            (self.path / DATABASE_FILE).touch(0o600)
        make_folder(self.checkpoints)
        for files in (self.versions, self.datasets, self.results):
            files.prepare()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        raise FolderError(
            f"another manyleaf server is using the models folder {path}; "
            "stop it, or choose another folder with MANYLEAF_MODELS"
        ) from None
    except (OSError, DBAPIError, FolderError, StorageError) as error:
        reason = error.orig if isinstance(error, DBAPIError) else error
        raise FolderError(f"cannot use the models folder {path}: {reason}") from error
