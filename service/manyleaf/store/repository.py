"""The repository: everything that the service keeps."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy.exc import ArgumentError, DBAPIError

from manyleaf.errors import InputError
from manyleaf.store.database import Database, Postgres, Sqlite, sqlite_tables
from manyleaf.store.disk import make_folder
from manyleaf.store.errors import RefusedError, RepositoryError, StorageError, UnreachableError
from manyleaf.store.files import Files, is_bucket, new_key
from manyleaf.store.tables import FIRST_TABLES

DATABASE_FILE = "registry.sqlite3"


class Layout:
    """Where the files are: under a folder, or an s3:// URL."""

    def __init__(self, models: str | Path) -> None:
        root = str(models)
        self.root = root = (
            root.rstrip("/") if is_bucket(root) else str(Path(root).expanduser().absolute())
        )
        self.versions = Files(root, "versions", ".manyleaf")
        self.row_hashes = Files(root, "versions", ".rows")
        self.datasets = Files(root, "datasets", ".data")
        self.results = Files(root, "results", ".result")
        # With a folder for each job that has run and not ended.
        self.checkpoints = Files(root, "checkpoints", ".run")


class Repository(Layout):
    """With no database URL it is embedded: SQLite in the models folder, which one process owns at a
    time. That one's children, and a backup, open it as guests. With one, any number share it."""

    def __init__(
        self, models: str | Path, database_url: str | None = None, *, as_guest: bool = False
    ) -> None:
        super().__init__(models)
        self.is_shared = database_url is not None
        with ExitStack() as opened, _explained(self.root):
            if database_url is not None:
                self.database: Database = Postgres(database_url)
            else:
                self.database = self._embedded(opened, as_guest)
            opened.callback(self.database.close)
            if self.is_shared and not as_guest:
                # A wrong bucket or key should stop the start, not the first upload.
                # A new folder has nothing to remove, and no key of another program's to trip on.
                self.checkpoints.within(new_key()).clear()
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _embedded(self, opened: ExitStack, as_guest: bool) -> Database:
        if is_bucket(self.root):
            raise RepositoryError(
                "a bucket cannot hold SQLite; set MANYLEAF_DATABASE_URL to PostgreSQL"
            )
        path = Path(self.root, DATABASE_FILE)
        if not as_guest:
            self._own(opened, path)
        elif not path.is_file():
            raise RepositoryError(f"it has no {DATABASE_FILE}")
        if (tables := sqlite_tables(path)) and not tables >= FIRST_TABLES:
            raise RepositoryError(f"its {DATABASE_FILE} is another program's database")
        try:
            return Sqlite(path)
        except StorageError:
            # On a full disk, that failure has freed the reserve.
            return Sqlite(path)

    def _own(self, opened: ExitStack, database: Path) -> None:
        make_folder(database.parent)
        # The kernel drops this lock with the process, so a crash leaves nothing stale.
        lock = opened.enter_context(database.with_name("server.lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Reports and errors in the database quote users' data too.
        if not database.exists():
            database.touch(0o600)
        for files in (self.versions, self.datasets, self.results, self.checkpoints):
            make_folder(database.with_name(files.folder))


@contextmanager
def _explained(root: str) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        raise RepositoryError(
            f"another manyleaf server is using the models folder {root}; "
            "stop it, or choose another folder with MANYLEAF_MODELS"
        ) from None
    except (UnreachableError, RefusedError) as error:
        cause = getattr(error.__cause__, "orig", error.__cause__)
        raise RepositoryError(f"{error}: {str(cause).partition(chr(10))[0]}") from error
    except InputError:
        raise
    except ArgumentError, ValueError:
        # Their words could quote the password.
        raise RepositoryError(
            "MANYLEAF_DATABASE_URL is not like postgresql://user:password@host/name"
        ) from None
    except (OSError, DBAPIError, RepositoryError, StorageError) as error:
        reason = error.orig if isinstance(error, DBAPIError) else error
        raise RepositoryError(f"cannot use the models folder {root}: {reason}") from error
