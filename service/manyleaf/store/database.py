"""The SQLite database: durable transactions, migrated when it is opened."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from manyleaf.store.errors import FolderError, StorageError
from manyleaf.store.tables import REVISION

LOCK_WAIT_SECONDS = 30
RESERVE_BYTES = 1 << 20


class Database:
    """A transaction that a thread begins inside another is part of that one."""

    def __init__(self, path: Path) -> None:
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": LOCK_WAIT_SECONDS},
            hide_parameters=True,
            # Readers must not wait for the connections of writers that wait for the lock.
            max_overflow=-1,
        )
        self._reserve = path.with_name("reserve")
        self._thread = threading.local()
        sa.event.listen(self._engine, "connect", _configure)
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
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[sa.Connection]:
        """Holds the write lock from the start, so that what it reads stays true."""
        return self._transaction("BEGIN IMMEDIATE")

    def keep_reserve(self) -> None:
        """Holds some disk space, which a failed write frees, so that the failure can be recorded
        and data sets can be deleted."""
        with suppress(OSError):
            if not self._reserve.exists() or self._reserve.stat().st_size < RESERVE_BYTES:
                self._reserve.write_bytes(bytes(RESERVE_BYTES))

    def copy_to(self, path: Path) -> None:
        """As of one instant. Nobody waits for it."""
        with self._transaction("") as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        self._engine.dispose()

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
        except sa.exc.OperationalError as error:
            with suppress(OSError):
                self._reserve.unlink()
            raise StorageError(f"the database cannot be used now: {error.orig}") from error
        finally:
            self._thread.connection = None


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # Left to itself, the driver would keep reads and schema changes out of transactions.
    connection.isolation_level = None
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
    )


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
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
        raise FolderError(
            f"its database was written by a later release ({error}); upgrade manyleaf"
        ) from error
