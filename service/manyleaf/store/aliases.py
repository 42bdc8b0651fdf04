"""Moving aliases: promotion and rollback, each in one transaction."""

import sqlalchemy as sa

from manyleaf.store.errors import ConflictError, NotFoundError
from manyleaf.store.interface import interface_change
from manyleaf.store.names import CURRENT, check_alias
from manyleaf.store.tables import aliases, past_aliases, versions
from manyleaf.store.versions import Promotion, Version
from manyleaf.tables.schema import Schema

ROLLBACKS_KEPT = 100


def target_of(connection: sa.Connection, name: str, alias: str) -> int | None:
    query = sa.select(aliases.c.version).where(*_named(aliases, name, alias))
    number: int | None = connection.scalar(query)
    return number


def promote(connection: sa.Connection, version: Version, promotion: Promotion) -> str:
    """Says why the version is, or is not, current afterwards."""
    live = target_of(connection, version.model, CURRENT)
    if live is None:
        point(connection, CURRENT, version, is_forced=False)
        return f"version {version.number} is live: it is the model's first"
    stays = f"version {live} stays live"
    if not promotion.is_wanted:
        return f"{stays}: {promotion.reason}"
    if promotion.rival not in (None, live):
        return f"{stays}: it was promoted after version {promotion.rival} was taken as the rival"
    try:
        point(connection, CURRENT, version, is_forced=promotion.is_forced)
    except ConflictError as error:
        return f"{stays}: {error}"
    return f"version {version.number} is live: {promotion.reason}"


def point(connection: sa.Connection, alias: str, version: Version, *, is_forced: bool) -> None:
    name = version.model
    before = _move(connection, check_alias(alias), version, is_forced)
    if before not in (None, version.number):
        connection.execute(past_aliases.insert().values(model=name, alias=alias, version=before))
        kept = _past(name, alias, past_aliases.c.position).limit(ROLLBACKS_KEPT)
        older = past_aliases.c.position.not_in(kept)
        connection.execute(past_aliases.delete().where(*_named(past_aliases, name, alias), older))


def previous(connection: sa.Connection, name: str, alias: str) -> tuple[int, int]:
    """Its place in the alias's history, and the version that a rollback would return to."""
    if (now := target_of(connection, name, check_alias(alias))) is None:
        raise _no_alias(name, alias)
    query = _past(name, alias, past_aliases.c.position, past_aliases.c.version)
    found = connection.execute(query.where(past_aliases.c.version != now)).first()
    if found is None:
        raise ConflictError(
            f"{name}@{alias} has no earlier version to return to; point it at one by number"
        )
    return found.position, found.version


def roll_back(connection: sa.Connection, alias: str, version: Version, *, is_forced: bool) -> None:
    position, number = previous(connection, version.model, alias)
    if number != version.number:
        raise ConflictError(f"{version.model}@{alias} has just been moved; look at it again")
    _move(connection, alias, version, is_forced)
    undone = past_aliases.c.position >= position
    own = _named(past_aliases, version.model, alias)
    connection.execute(past_aliases.delete().where(*own, undone))


def remove(connection: sa.Connection, name: str, alias: str) -> None:
    if check_alias(alias) == CURRENT:
        raise ConflictError(f"a model always has the alias {CURRENT}; move it, or delete the model")
    if not connection.execute(aliases.delete().where(*_named(aliases, name, alias))).rowcount:
        raise _no_alias(name, alias)
    connection.execute(past_aliases.delete().where(*_named(past_aliases, name, alias)))


def _move(connection: sa.Connection, alias: str, version: Version, is_forced: bool) -> int | None:
    name, schema = version.model, _schema(connection, version.model, version.number)
    before = target_of(connection, name, alias)
    change = before and interface_change(_schema(connection, name, before), schema)
    if change and not is_forced:
        raise ConflictError(
            f"against version {before}, version {version.number} {change}, which would break "
            "callers; set force to move the alias all the same"
        )
    connection.execute(aliases.delete().where(*_named(aliases, name, alias)))
    connection.execute(aliases.insert().values(model=name, alias=alias, version=version.number))
    return before


def _schema(connection: sa.Connection, name: str, number: int) -> Schema:
    query = sa.select(versions.c.schema).where(
        versions.c.model == name, versions.c.version == number
    )
    if (found := connection.scalar(query)) is None:
        raise NotFoundError(f"{name}@{number} has been deleted; use another version")
    return Schema.model_validate(found)


def _past(name: str, alias: str, *columns: sa.Column[int]) -> sa.Select[*tuple[int, ...]]:
    own = sa.select(*columns).where(*_named(past_aliases, name, alias))
    return own.order_by(past_aliases.c.position.desc())


def _named(table: sa.Table, name: str, alias: str) -> tuple[sa.ColumnElement[bool], ...]:
    return table.c.model == name, table.c.alias == alias


def _no_alias(name: str, alias: str) -> NotFoundError:
    return NotFoundError(f'"{name}" has no alias "{alias}"; list the models to see its aliases')
