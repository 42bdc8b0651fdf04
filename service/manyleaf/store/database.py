"""The SQLite database: durable transactions, migrated when it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa

from manyleaf.store.errors import FolderError
from manyleaf.store.tables import REVISION

LOCK_WAIT_SECONDS = 30


class Database:
    def __init__(self, path: Path) -> None:
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": LOCK_WAIT_SECONDS},
            hide_parameters=True,
        )
        sa.event.listen(self._engine, "connect", _configure)
        try:
            with self.writing() as connection:
                if _revision(connection) != REVISION:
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

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection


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
