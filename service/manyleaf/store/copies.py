"""Copies of a whole repository: a backup, and a move to PostgreSQL."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from manyleaf.store.database import Database, Sqlite
from manyleaf.store.disk import make_folder, sync
from manyleaf.store.errors import RepositoryError
from manyleaf.store.files import Blob
from manyleaf.store.repository import DATABASE_FILE, Layout, Repository
from manyleaf.store.tables import UNFINISHED, datasets, jobs, metadata, versions

_ROWS_AT_ONCE = 1000
# The number of files copied, and the names of those that the source itself has lost.
type Copied = tuple[int, list[str]]


def back_up(source: Repository, destination: Path) -> Copied:
    """The source may be in use, and the copy is an embedded repository. Its database takes its name
    last, so a copy that was cut short cannot pass for a whole one."""
    if destination.exists() and any(destination.iterdir()):
        raise RepositoryError(f"{destination} is not empty; name a new folder")
    make_folder(destination)
    snapshot = destination / f"{DATABASE_FILE}.part"
    copied = _copy_files(source, Layout(destination), snapshot)
    sync(snapshot)
    snapshot.replace(destination / DATABASE_FILE)
    sync(destination)
    return copied


def move(source: Repository, destination: Repository) -> Copied:
    """The rows arrive last, in one transaction. The source is left as it was."""
    with destination.database.reading() as connection:
        _check_empty(connection)
    with tempfile.TemporaryDirectory() as folder:
        copied = _copy_files(source, destination, snapshot := Path(folder, DATABASE_FILE))
        with closing(Sqlite(snapshot)) as rows, destination.database.writing() as connection:
            _check_empty(connection)
            _copy_rows(rows, destination.database)
            for name in (own.name for own in metadata.sorted_tables if "position" in own.c):
                sequence = f"pg_get_serial_sequence('{name}', 'position')"
                connection.exec_driver_sql(f"SELECT setval({sequence}, max(position)) FROM {name}")
    return copied


def _check_empty(connection: sa.Connection) -> None:
    if any(
        connection.scalar(sa.select(sa.exists(table.select()))) for table in metadata.sorted_tables
    ):
        raise RepositoryError("the shared database is in use already; move to a new one")


def _copy_files(source: Repository, destination: Layout, snapshot: Path) -> Copied:
    """Writes a snapshot of the database, and copies every file that it names."""
    copied: set[str] = set()
    lost: set[str] = set()
    while True:
        snapshot.unlink(missing_ok=True)
        snapshot.touch(0o600)
        with closing(Sqlite(snapshot)) as rows:
            _copy_rows(source.database, rows)
            with rows.reading() as connection:
                needed = {own.name for own in _files(source, connection)}
        absent = {
            name for name in needed - copied if not _copy(source.root, destination.root, name)
        }
        copied |= needed - absent
        # A file that was deleted meanwhile is not in the next snapshot.
        if absent <= lost:
            break
        lost |= absent
    for unneeded in copied - needed:
        Blob(destination.root, unneeded).delete()
    return len(needed - absent), sorted(absent)


def _copy_rows(source: Database, destination: Database) -> None:
    with source.reading() as reader, destination.writing() as writer:
        for table in metadata.sorted_tables:
            rows = reader.execute(table.select(), execution_options={"yield_per": _ROWS_AT_ONCE})
            for some in rows.mappings().partitions():
                writer.execute(table.insert(), list(map(dict, some)))


def _files(layout: Layout, connection: sa.Connection) -> Iterator[Blob]:
    for row in connection.execute(sa.select(versions.c.file_key, versions.c.rows_sha256)):
        yield layout.versions[row.file_key]
        if row.rows_sha256:
            yield layout.row_hashes[row.file_key]
    tables = sa.union(
        sa.select(datasets.c.id).where(datasets.c.state == "listed"),
        sa.select(jobs.c.dataset).where(UNFINISHED),
        sa.select(jobs.c.validation_dataset).where(UNFINISHED),
    )
    yield from (layout.datasets[key] for key in connection.scalars(tables) if key)
    has_file = jobs.c.kind.in_(["score", "inspect"]), jobs.c.status == "succeeded"
    yield from (
        layout.results[key] for key in connection.scalars(sa.select(jobs.c.id).where(*has_file))
    )


def _copy(source: str, destination: str, name: str) -> bool:
    try:
        with (
            Blob(source, name).local() as path,
            path.open("rb") as stream,
            closing(Blob(destination, name).draft()) as draft,
        ):
            shutil.copyfileobj(stream, draft.stream, 1 << 20)
            draft.commit()
    except FileNotFoundError:
        return False
    return True
