"""The record of every model: immutable numbered versions, and aliases that point at them."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from manyleaf.errors import ModelFileError
from manyleaf.model.model import Model
from manyleaf.model.report import Report
from manyleaf.store.errors import UnavailableError
from manyleaf.store.files import new_key
from manyleaf.store.folder import ModelsFolder
from manyleaf.store.names import CURRENT, check_alias, check_model_name
from manyleaf.store.tables import aliases, models, now, versions
from manyleaf.tables.schema import Schema

CATEGORIES_SHOWN = 100


@dataclass(frozen=True)
class Version:
    model: str
    number: int
    file_key: str
    job: str | None


@dataclass
class Entry:
    """One model's versions by number and by alias."""

    versions: dict[int, Version] = field(default_factory=dict)
    aliases: dict[str, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """What is known of a version without reading its file."""

    created_at: datetime
    # With no more than CATEGORIES_SHOWN categories for a feature.
    schema: Schema
    category_counts: dict[str, int]
    report: Report


class Registry:
    def __init__(self, folder: ModelsFolder) -> None:
        self._database = folder.database
        self._files = folder.versions

    def add(self, name: str, model: Model, *, job: str | None, promote: bool) -> Version:
        """Register the next version. The first one becomes current whatever `promote` says."""
        check_model_name(name)
        key = new_key()
        # The file goes first: a crash can leave a stray file, never a version without one.
        self._files.write(key, model.to_bytes())
        with self._database.writing() as connection:
            number = _take_next_number(connection, name)
            connection.execute(
                versions.insert().values(
                    model=name,
                    version=number,
                    file_key=key,
                    job=job,
                    schema=_abridged(model.schema),
                    category_counts={
                        f.name: len(f.categories) for f in model.schema.features if f.categories
                    },
                    report=model.report.model_dump(mode="json"),
                    created_at=now(),
                )
            )
            version = Version(name, number, key, job)
            if promote or number == 1:
                _point(connection, CURRENT, version)
        return version

    def point(self, alias: str, version: Version) -> None:
        with self._database.writing() as connection:
            _point(connection, check_alias(alias), version)

    def entries(self) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        keys = sa.select(versions.c.model, versions.c.version, versions.c.file_key, versions.c.job)
        with self._database.reading() as connection:
            for row in connection.execute(keys.order_by(*versions.primary_key)):
                found.setdefault(row.model, Entry()).versions[row.version] = Version(*row)
            for name, alias, number in connection.execute(sa.select(aliases)):
                found[name].aliases[alias] = found[name].versions[number]
        return found

    def describe(self, name: str) -> dict[int, Description]:
        with self._database.reading() as connection:
            rows = connection.execute(sa.select(versions).where(versions.c.model == name)).all()
        return {
            row.version: Description(
                row.created_at,
                Schema.model_validate(row.schema),
                row.category_counts,
                Report.model_validate(row.report),
            )
            for row in rows
        }

    def path(self, version: Version) -> Path:
        return self._files.path(version.file_key)

    def read(self, version: Version) -> Model:
        path = self.path(version)
        try:
            return Model.from_bytes(path.read_bytes())
        except (OSError, ModelFileError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UnavailableError(
                f"{version.model}@{version.number} cannot be loaded from {path.name}: {reason}. "
                "Restore that file, or use another version"
            ) from error


def _abridged(schema: Schema) -> dict[str, Any]:
    fields = schema.model_dump(mode="json")
    for feature in fields["features"]:
        del feature.get("categories", [])[CATEGORIES_SHOWN:]
    return fields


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


def _point(connection: sa.Connection, alias: str, version: Version) -> None:
    connection.execute(
        aliases.delete().where(aliases.c.model == version.model, aliases.c.alias == alias)
    )
    connection.execute(
        aliases.insert().values(model=version.model, alias=alias, version=version.number)
    )
