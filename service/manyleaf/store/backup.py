"""A copy of a models folder, which may be in use. The copy is a models folder itself."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from manyleaf.store.database import Database
from manyleaf.store.errors import FolderError
from manyleaf.store.files import make_folder, sync
from manyleaf.store.folder import DATABASE_FILE, ModelsFolder
from manyleaf.store.tables import UNFINISHED, datasets, jobs, versions


def back_up(source: Path, destination: Path) -> tuple[int, list[str]]:
    """The number of files copied, and the names of those that the source itself has lost.

    The database takes its name last, so a copy that was cut short cannot pass for a whole one.
    """
    if destination.exists() and any(destination.iterdir()):
        raise FolderError(f"{destination} is not empty; name a new folder")
    with closing(ModelsFolder(source, as_guest=True)) as folder:
        make_folder(destination)
        snapshot = destination / f"{DATABASE_FILE}.part"
        copied: set[Path] = set()
        lost: set[Path] = set()
        while True:
            snapshot.unlink(missing_ok=True)
            folder.database.copy_to(snapshot)
            with closing(Database(snapshot)) as database, database.reading() as connection:
                needed = {own.relative_to(folder.path) for own in _files(folder, connection)}
            absent = {own for own in needed - copied if not _copy(folder.path, destination, own)}
            copied |= needed - absent
            # A file that was deleted meanwhile is not in the next snapshot.
            if absent <= lost:
                break
            lost |= absent
    for unneeded in copied - needed:
        (destination / unneeded).unlink()
    snapshot.chmod(0o600)
    sync(snapshot)
    snapshot.replace(destination / DATABASE_FILE)
    sync(destination)
    return len(needed - absent), sorted(map(str, absent))


def _files(folder: ModelsFolder, connection: sa.Connection) -> Iterator[Path]:
    for row in connection.execute(sa.select(versions.c.file_key, versions.c.rows_sha256)):
        yield folder.versions.path(row.file_key)
        if row.rows_sha256:
            yield folder.row_hashes.path(row.file_key)
    tables = sa.union(
        sa.select(datasets.c.id).where(datasets.c.state == "listed"),
        sa.select(jobs.c.dataset).where(UNFINISHED),
        sa.select(jobs.c.validation_dataset).where(UNFINISHED),
    )
    yield from map(folder.datasets.path, filter(None, connection.scalars(tables)))
    scored = sa.select(jobs.c.id).where(jobs.c.kind == "score", jobs.c.status == "succeeded")
    yield from map(folder.results.path, connection.scalars(scored))


def _copy(source: Path, destination: Path, name: Path) -> bool:
    make_folder((destination / name).parent)
    try:
        shutil.copyfile(source / name, destination / name)
    except FileNotFoundError:
        return False
    sync(destination / name)
    sync((destination / name).parent)
    return True
