"""The database, on SQLite or PostgreSQL: durable transactions, migrated when it is opened."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from manyleaf.errors import InputError
from manyleaf.store.errors import RepositoryError, StorageError, UnreachableError
from manyleaf.store.tables import FIRST_TABLES, REVISION

LOCK_WAIT_SECONDS = 30
RESERVE_BYTES = 1 << 20
# A process that is paused inside a transaction holds up the others for no longer than this.
_IDLE_SECONDS = 10
# Any number that nothing else in the database takes a lock on.
_WRITERS_LOCK = int.from_bytes(b"manyleaf", "big")


class Database:
    """A transaction that a thread begins inside another is part of that one."""

    def __init__(self, engine: sa.Engine, begin_reading: str, begin_writing: str) -> None:
        self._engine, self._thread = engine, threading.local()
        self._begin_reading, self._begin_writing = begin_reading, begin_writing
        try:
            with self.reading() as connection:
                is_current = _revision(connection) == REVISION
            if not is_current:
                with self.writing() as connection:
                    _migrate(connection)
        except BaseException:
            self.close()
            raise

    def reading(self) -> AbstractContextManager[sa.Connection]:
        """One consistent view, which never waits for a writer."""
        return self._transaction(self._begin_reading)

    def writing(self) -> AbstractContextManager[sa.Connection]:
        """Holds the write lock from the start, so that what it reads stays true."""
        return self._transaction(self._begin_writing)

    def keep_reserve(self) -> None:
        """Sees to it that a full disk can still be recorded."""

    def close(self) -> None:
        self._engine.dispose()

    def _failure(self, error: sa.exc.DBAPIError) -> Exception | None:
        raise NotImplementedError

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        if outer := getattr(self._thread, "connection", None):
            yield outer
            return
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                self._thread.connection = connection
                yield connection
        except sa.exc.DBAPIError as error:
            if failure := self._failure(error):
                raise failure from error
            raise
        finally:
            self._thread.connection = None


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": LOCK_WAIT_SECONDS},
            hide_parameters=True,
            # Readers must not wait for the connections of writers that wait for the lock.
            max_overflow=-1,
        )
        self._reserve = path.with_name("reserve")
        sa.event.listen(engine, "connect", _configure)
        super().__init__(engine, "BEGIN", "BEGIN IMMEDIATE")

    def keep_reserve(self) -> None:
        """Holds some disk space, which a failed write frees, so that the failure can be recorded
        and data sets can be deleted."""
        with suppress(OSError):
            self._reserve.touch(exist_ok=False)
            try:
                self._reserve.write_bytes(bytes(RESERVE_BYTES))
            except OSError:
                self._reserve.unlink()

    def _failure(self, error: sa.exc.DBAPIError) -> Exception | None:
        if not isinstance(error, sa.exc.OperationalError):
            return None
        with suppress(OSError):
            # Any other file of that name is somebody else's.
            is_whole = self._reserve.lstat().st_size == RESERVE_BYTES
            if is_whole and self._reserve.read_bytes() == bytes(RESERVE_BYTES):
                self._reserve.unlink()
        return StorageError(f"the database cannot be used now: {error.orig}")


class Postgres(Database):
    """Writers take turns, as on SQLite, so the same reasoning holds on both.

    No setting, lock or prepared statement outlasts its transaction, since a pooler such as
    PgBouncer may give the next one another connection.
    """

    def __init__(self, url: str) -> None:
        engine = sa.create_engine(
            sa.make_url(url).set(drivername="postgresql+psycopg"),
            connect_args={
                "connect_timeout": 3,
                "tcp_user_timeout": 10_000,
                "prepare_threshold": None,
            },
            hide_parameters=True,
            pool_pre_ping=True,
            max_overflow=-1,
        )
        limits = (
            f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_SECONDS}s'"
        )
        super().__init__(
            engine,
            f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {limits}",
            # Under a stricter default, a writer would see the rows as they were before its wait.
            f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {limits}; "
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})",
        )

    def _failure(self, error: sa.exc.DBAPIError) -> Exception | None:
        if isinstance(error, sa.exc.DataError):
            return InputError(
                "the request has a number too large, or a character, that the database cannot hold"
            )
        if (
            isinstance(error, sa.exc.OperationalError | sa.exc.InternalError)
            or error.connection_invalidated
        ):
            # Its own words would name the server and the user to any caller.
            return UnreachableError(
                f"the database cannot be used now ({type(error.orig).__name__})"
            )
        return None


def sqlite_tables(path: Path) -> set[str] | None:
    """Their names, read without changing the file. None if SQLite cannot read it."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection,
    ):
        return {name for (name,) in connection.execute("SELECT tbl_name FROM sqlite_master")}
    return None


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # Left to itself, the driver would keep reads and schema changes out of transactions.
    connection.isolation_level = None
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
    )


def _revision(connection: sa.Connection) -> str | None:
    if "alembic_version" not in (tables := set(sa.inspect(connection).get_table_names())):
        return None
    if not tables >= FIRST_TABLES:
        raise RepositoryError("the database is another program's; give manyleaf an empty one")
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def _migrate(connection: sa.Connection) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "manyleaf.store:migrations")
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise RepositoryError(
            f"its database was written by a later release ({error}); upgrade manyleaf"
        ) from error
