"""The record of every model: immutable numbered versions, and their files."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from manyleaf.model.model import Model
from manyleaf.model.report import Report
from manyleaf.store.aliases import promote
from manyleaf.store.errors import (
    ConflictError,
    NotFoundError,
    StorageError,
    UnavailableError,
)
from manyleaf.store.files import Sealed, new_key
from manyleaf.store.job_endings import end_job
from manyleaf.store.names import check_model_name
from manyleaf.store.repository import Repository
from manyleaf.store.tables import (
    UNFINISHED,
    aliases,
    count_one,
    counters,
    jobs,
    leftovers,
    models,
    now,
    past_aliases,
    versions,
)
from manyleaf.store.versions import Description, Entry, Origin, Promotion, Version
from manyleaf.tables.schema import Schema

CATEGORIES_SHOWN = 100
# A version that has answered this lately is in use.
RECENT_USE = timedelta(minutes=10)
# No process takes this long between writing a file and recording it.
ABANDONED_AFTER = timedelta(days=1)

_CHANGES = "registry changes"
_GENERATION = sa.select(counters.c.value).where(counters.c.name == _CHANGES)


class Staged(NamedTuple):
    """Files that are on disk, and the columns that describe them."""

    key: str
    facts: dict[str, Any]


class Registry:
    def __init__(self, repository: Repository) -> None:
        self.database = repository.database
        self._files = repository.versions
        self._row_hashes = repository.row_hashes

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """A transaction that every process's catalog will notice."""
        with self.database.writing() as connection:
            count_one(connection, _CHANGES)
            yield connection

    @contextmanager
    def staging(self, content: bytes, row_hashes: bytes = b"") -> Iterator[Staged]:
        """Checks a model file and stores it. Unless it is added within the block, it goes again."""
        rows_sha256 = hashlib.sha256(row_hashes).hexdigest() if row_hashes else None
        key, facts = new_key(), _facts(content) | {"rows_sha256": rows_sha256}
        with self.database.writing() as connection:
            due = now() + ABANDONED_AFTER
            connection.execute(leftovers.insert().values(file_key=key, due_at=due))
        try:
            self._files[key].write(content)
            if row_hashes:
                self._row_hashes[key].write(row_hashes)
            yield Staged(key, facts)
        finally:
            with suppress(StorageError):
                self._remove(leftovers.c.file_key == key)

    def add(
        self, name: str, staged: Staged, origin: Origin, promotion: Promotion
    ) -> tuple[Version, str]:
        """Registers the next version. Also says which version is live, and why."""
        with self.changing() as connection:
            number = _take_next_number(connection, check_model_name(name))
            own = {"model": name, "version": number, "file_key": staged.key, "created_at": now()}
            connection.execute(versions.insert().values(own | staged.facts | vars(origin)))
            still_staged = leftovers.c.file_key == staged.key, leftovers.c.due_at > now()
            if not connection.execute(leftovers.delete().where(*still_staged)).rowcount:
                raise StorageError("the model's file waited too long to be registered; try again")
            version = Version(name, number, staged.key)
            return version, promote(connection, version, promotion)

    def delete_version(self, version: Version, *, is_forced: bool) -> None:
        with self.changing() as connection:
            entry = self.entry(version.model)
            if names := [alias for alias, own in entry.aliases.items() if own == version]:
                raise ConflictError(
                    f"{version} has the alias {', '.join(names)}; move or delete that first"
                )
            if not is_forced and (use := _use_of(connection, version)):
                raise ConflictError(f"{version} {use}; set force to delete it all the same")
            _delete(connection, [version])
            _cancel(connection, _jobs_needing(connection, [version]), f"{version} was deleted")
        with suppress(StorageError):
            self.sweep(now())

    def delete_model(self, name: str, *, is_forced: bool) -> None:
        """Its unfinished jobs are cancelled, or one would bring it back. Its version numbers stay
        taken."""
        with self.changing() as connection:
            doomed = self.entries(check_model_name(name)).get(name, Entry()).versions.values()
            job_ids = _jobs_needing(connection, doomed, name)
            if not (doomed or job_ids):
                raise _no_model(name)
            if not is_forced:
                raise ConflictError(
                    f'"{name}" is being served; set force to delete every version'
                    if doomed
                    else f'job {job_ids[0]} is to train "{name}"; set force to cancel it'
                )
            connection.execute(aliases.delete().where(aliases.c.model == name))
            _delete(connection, doomed)
            _cancel(connection, job_ids, f'the model "{name}" was deleted')
        with suppress(StorageError):
            self.sweep(now())

    def sweep(self, until: datetime) -> None:
        """Removes the files that are due by then."""
        self._remove(leftovers.c.due_at <= until)

    def mark_used(self, used: Collection[Version]) -> None:
        with self.database.writing() as connection:
            for version in used:
                connection.execute(versions.update().where(*_is(version)).values(used_at=now()))

    def generation(self) -> int:
        """Rises with every change to the entries."""
        with self.database.reading() as connection:
            return connection.scalar(_GENERATION) or 0

    def entries(self, name: str | None = None) -> dict[str, Entry]:
        """Of all models, or of one."""
        found: dict[str, Entry] = {}
        keys = sa.select(versions.c.model, versions.c.version, versions.c.file_key)
        named = sa.select(aliases)
        if name is not None:
            keys, named = keys.where(versions.c.model == name), named.where(aliases.c.model == name)
        with self.database.reading() as connection:
            for row in connection.execute(keys.order_by(*versions.primary_key)):
                found.setdefault(row.model, Entry()).versions[row.version] = Version(*row)
            for model, alias, number in connection.execute(named):
                found[model].aliases[alias] = found[model].versions[number]
        return found

    def entry(self, name: str) -> Entry:
        if (entry := self.entries(check_model_name(name)).get(name)) is None:
            raise _no_model(name)
        return entry

    def resolve(self, reference: str) -> Version:
        """Takes "name", "name@3" or "name@alias"."""
        return self.entry(reference.partition("@")[0]).resolve(reference)

    def describe(self, version: Version) -> Description:
        row = self._row(version, *versions.c)
        return Description(
            Origin(row.job, row.recipe, row.data_sha256),
            row.created_at,
            row.used_at,
            row.bytes,
            row.sha256,
            Schema.model_validate(row.schema),
            row.category_counts,
            Report.model_validate(row.report),
        )

    def files(self, version: Version) -> tuple[Sealed, Sealed | None]:
        """The model's, and that of its rows' hashes if they are known."""
        model, rows = self._row(version, versions.c.sha256, versions.c.rows_sha256)
        owner, key = str(version), version.file_key
        row_hashes = Sealed(owner, self._row_hashes[key], rows) if rows else None
        return Sealed(owner, self._files[key], model), row_hashes

    def read(self, version: Version) -> bytes:
        """The file exactly as it was registered, and so one that has passed every check."""
        try:
            return self.files(version)[0].read()
        except UnavailableError:
            # It may have been deleted meanwhile.
            self._row(version, versions.c.version)
            raise

    def _row(self, version: Version, *columns: sa.ColumnElement[Any]) -> sa.Row[*tuple[Any, ...]]:
        with self.database.reading() as connection:
            row = connection.execute(sa.select(*columns).where(*_is(version))).one_or_none()
        if row is None:
            raise NotFoundError(f"{version} has been deleted; use another version")
        return row

    def _remove(self, condition: sa.ColumnElement[bool]) -> None:
        # A commit whose answer was lost may still be on its way, holding the write lock.
        with self.database.writing() as connection:
            keys = connection.scalars(sa.select(leftovers.c.file_key).where(condition)).all()
        for key in keys:
            self._files[key].delete()
            self._row_hashes[key].delete()
            with self.database.writing() as connection:
                connection.execute(leftovers.delete().where(leftovers.c.file_key == key))


def check_registered(connection: sa.Connection, references: Collection[str]) -> None:
    """Of "name@3", in the transaction that records a job, so that a delete comes wholly before or
    after."""
    for reference in references:
        name, _, number = reference.partition("@")
        is_it = versions.c.model == name, versions.c.version == int(number)
        if not connection.scalar(sa.select(sa.exists().where(*is_it))):
            raise NotFoundError(f"{reference} has been deleted; use another version")


def _no_model(name: str) -> NotFoundError:
    remedy = "train it and wait for the job to succeed, or list the models"
    return NotFoundError(f'there is no model named "{name}"; {remedy}')


def _facts(content: bytes) -> dict[str, Any]:
    model = Model.from_bytes(content)
    schema, features = model.schema.model_dump(mode="json"), model.schema.features
    for feature in schema["features"]:
        del feature.get("categories", [])[CATEGORIES_SHOWN:]
    return {
        "bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
        "schema": schema,
        "category_counts": {own.name: len(own.categories) for own in features if own.categories},
        "report": model.report.model_dump(mode="json"),
    }


def _is(version: Version) -> tuple[sa.ColumnElement[bool], ...]:
    return versions.c.model == version.model, versions.c.version == version.number


def _jobs_needing(
    connection: sa.Connection, needed: Collection[Version], model: str | None = None
) -> list[str]:
    """The unfinished ones that read any of these versions, or that are for this model."""
    references = set(map(str, needed))
    rows = connection.execute(sa.select(jobs.c.id, jobs.c.model, jobs.c.uses).where(UNFINISHED))
    return [job.id for job in rows if job.model == model or references.intersection(job.uses)]


def _cancel(connection: sa.Connection, job_ids: list[str], reason: str) -> None:
    for job_id in job_ids:
        end_job(connection, job_id, "cancelled", error=reason, result=None)


def _use_of(connection: sa.Connection, version: Version) -> str | None:
    if job_ids := _jobs_needing(connection, [version]):
        return f"is needed by job {job_ids[0]}"
    used_at = connection.scalar(sa.select(versions.c.used_at).where(*_is(version)))
    if used_at and now() - used_at < RECENT_USE:
        return f"has answered requests in the last {RECENT_USE.seconds // 60} minutes"
    return None


def _delete(connection: sa.Connection, doomed: Collection[Version]) -> None:
    for version in doomed:
        if connection.execute(versions.delete().where(*_is(version))).rowcount:
            connection.execute(leftovers.insert().values(file_key=version.file_key, due_at=now()))
        past = past_aliases.c.model == version.model, past_aliases.c.version == version.number
        connection.execute(past_aliases.delete().where(*past))


def _take_next_number(connection: sa.Connection, name: str) -> int:
    number: int | None = connection.scalar(
        models.update()
        .where(models.c.name == name)
        .values(last_version=models.c.last_version + 1)
        .returning(models.c.last_version)
    )
    if number is None:
        connection.execute(models.insert().values(name=name, last_version=1))
    return number or 1
