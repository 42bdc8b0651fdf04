"""The models folder: everything the service keeps, held by one server at a time."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from manyleaf.store.database import Database
from manyleaf.store.errors import FolderError
from manyleaf.store.files import Files


class ModelsFolder:
    def __init__(self, path: Path) -> None:
        path = path.expanduser().absolute()
        with ExitStack() as opened:
            try:
                path.mkdir(parents=True, exist_ok=True)
                # The kernel drops this lock with the process, so a crash leaves nothing stale.
                lock = opened.enter_context((path / "server.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.versions = Files(path / "versions", ".manyleaf")
                # Users' training data is for the server's eyes alone.
                (path / "datasets").mkdir(mode=0o700, exist_ok=True)
                self.datasets = Files(path / "datasets", ".data")
                self.database = Database(path / "registry.sqlite3")
            except BlockingIOError:
                raise FolderError(
                    f"another manyleaf server is using the models folder {path}; "
                    "stop it, or choose another folder with MANYLEAF_MODELS"
                ) from None
            except (OSError, DBAPIError, FolderError) as error:
                reason = error.orig if isinstance(error, DBAPIError) else error
                raise FolderError(f"cannot use the models folder {path}: {reason}") from error
            opened.callback(self.database.close)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()
