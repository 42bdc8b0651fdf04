"""Versions as the database lists them, and the references that name them."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from manyleaf.model.report import Report
from manyleaf.store.errors import NotFoundError
from manyleaf.store.names import CURRENT
from manyleaf.tables.schema import Schema


@dataclass(frozen=True)
class Version:
    model: str
    number: int
    file_key: str

    def __str__(self) -> str:
        return f"{self.model}@{self.number}"


@dataclass
class Entry:
    """One model's versions by number and by alias."""

    versions: dict[int, Version] = field(default_factory=dict)
    aliases: dict[str, Version] = field(default_factory=dict)

    def references(self) -> Iterator[tuple[str, Version]]:
        name = self.aliases[CURRENT].model
        yield name, self.aliases[CURRENT]
        for tag, version in (*self.versions.items(), *self.aliases.items()):
            yield f"{name}@{tag}", version

    def resolve(self, reference: str) -> Version:
        if (version := dict(self.references()).get(reference)) is None:
            raise NotFoundError(
                f"{reprlib.repr(reference)} names no version or alias of "
                f'"{self.aliases[CURRENT].model}"; its latest version is {max(self.versions)} '
                f"and its aliases are {', '.join(self.aliases)}"
            )
        return version


@dataclass(frozen=True)
class Origin:
    """How a version was made. An uploaded one has none of these."""

    job: str | None = None
    recipe: dict[str, Any] | None = None
    data_sha256: str | None = None


@dataclass(frozen=True)
class Description:
    """What is known of a version without reading its file."""

    origin: Origin
    created_at: datetime
    used_at: datetime | None
    bytes: int
    sha256: str
    # With no more than CATEGORIES_SHOWN categories for a feature.
    schema: Schema
    category_counts: dict[str, int]
    report: Report


@dataclass(frozen=True)
class Promotion:
    """What should become of a new version, if the model has a current one."""

    is_wanted: bool
    reason: str
    is_forced: bool = False
    # The version that it was judged against, which must still be the current one.
    rival: int | None = None

    @classmethod
    def as_asked(cls, promote: Literal["never", "always"], *, is_forced: bool) -> Promotion:
        return cls(promote == "always", f'promote is "{promote}"', is_forced)
