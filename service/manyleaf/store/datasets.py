"""Uploaded tables. Every job's input is one, and its file stays for as long as the job needs it.

A data set is "arriving" until its file is on disk, then "listed" until it is deleted, and then
"dropped". Only a file that the database has marked dropped is ever removed.
"""

import hashlib
import reprlib
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field

from manyleaf.store.disk import Draft
from manyleaf.store.errors import NotFoundError, StorageError
from manyleaf.store.files import Blob, new_key
from manyleaf.store.repository import Repository
from manyleaf.store.tables import UNFINISHED, datasets, jobs, now

_LISTED = datasets.c.state == "listed"


class Dataset(BaseModel):
    id: str
    name: str | None = Field(description="A label. It need not be unique.")
    bytes: int
    sha256: str
    created_at: datetime


class Upload:
    """A data set on its way in."""

    def __init__(self, key: str, draft: Draft) -> None:
        self.id = key
        self.draft = draft
        self.size = 0
        self.digest = hashlib.sha256()

    def write(self, chunk: bytes | memoryview) -> None:
        self.draft.write(chunk)
        self.digest.update(chunk)
        self.size += len(chunk)


class Datasets:
    def __init__(self, repository: Repository) -> None:
        self._database = repository.database
        self._files = repository.datasets

    def begin(self) -> Upload:
        """End it with `close`, whatever becomes of it."""
        key = new_key()
        # The row comes first, since only a file that a row names is ever removed.
        with self._database.writing() as connection:
            connection.execute(datasets.insert().values(id=key, state="arriving", created_at=now()))
        try:
            return Upload(key, self._files[key].draft())
        except OSError:
            self._drop(datasets.c.id == key)
            raise

    def keep(self, upload: Upload, name: str | None) -> Dataset:
        """Lists an upload whose draft has been committed."""
        facts = {"name": name, "bytes": upload.size, "sha256": upload.digest.hexdigest()}
        update = datasets.update().where(datasets.c.id == upload.id).values(state="listed", **facts)
        with self._database.writing() as connection:
            return _dataset(connection.execute(update.returning(datasets)).one())

    def close(self, upload: Upload) -> None:
        """Unless it was kept, the upload goes as soon as no job needs it."""
        upload.draft.close()
        self._drop(datasets.c.id == upload.id, datasets.c.state == "arriving")

    def drop_abandoned(self, before: datetime) -> None:
        """Uploads that began before then, and whose process must have died."""
        self._drop(datasets.c.state == "arriving", datasets.c.created_at < before)

    def get(self, key: str) -> Dataset:
        with self._database.reading() as connection:
            found = connection.execute(sa.select(datasets).where(datasets.c.id == key, _LISTED))
            if (row := found.one_or_none()) is None:
                raise _not_found(key)
        return _dataset(row)

    def latest(self, limit: int, offset: int = 0) -> list[Dataset]:
        query = sa.select(datasets).where(_LISTED).order_by(datasets.c.position.desc())
        with self._database.reading() as connection:
            return list(map(_dataset, connection.execute(query.limit(limit).offset(offset))))

    def file(self, key: str) -> Blob:
        return self._files[key]

    def delete(self, key: str) -> None:
        if not self._drop(datasets.c.id == key, _LISTED):
            raise _not_found(key)

    def sweep(self) -> None:
        """Removes the dropped data sets that no unfinished job reads."""
        read = (jobs.c.dataset == datasets.c.id) | (jobs.c.validation_dataset == datasets.c.id)
        unused = sa.select(datasets.c.id).where(
            datasets.c.state == "dropped", ~sa.exists().where(UNFINISHED, read)
        )
        # No new job can name a dropped data set, so the answer stays true without a lock.
        with self._database.reading() as connection:
            keys = connection.scalars(unused).all()
        for key in keys:
            self._files[key].delete()
            with self._database.writing() as connection:
                connection.execute(datasets.delete().where(datasets.c.id == key))

    def _drop(self, *conditions: sa.ColumnElement[bool]) -> int:
        with self._database.writing() as connection:
            update = datasets.update().where(*conditions).values(state="dropped")
            dropped = connection.execute(update).rowcount
        # The regular cleanup will get to the file.
        with suppress(StorageError):
            self.sweep()
        return dropped


def check_present(connection: sa.Connection, keys: Collection[str]) -> None:
    """For the transaction that records a job, so that a delete comes wholly before or after."""
    usable = sa.select(datasets.c.id).where(datasets.c.id.in_(keys), datasets.c.state != "dropped")
    for key in set(keys).difference(connection.scalars(usable)):
        raise _not_found(key)


def _not_found(key: str) -> NotFoundError:
    return NotFoundError(
        f"there is no data set {reprlib.repr(key)}; upload it, or list the data sets to find its id"
    )


def _dataset(row: object) -> Dataset:
    return Dataset.model_validate(row, from_attributes=True)
