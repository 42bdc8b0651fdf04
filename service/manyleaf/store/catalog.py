"""The registry as requests see it: names resolve, and models stay, in memory.

Readers take no lock. Each change builds new dictionaries and swaps them in, so a request is
answered by one whole version.
"""

import logging
import reprlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from manyleaf.model.intervals import Intervals, level_of
from manyleaf.model.model import Model
from manyleaf.store.errors import NotFoundError, UnavailableError
from manyleaf.store.names import CURRENT, check_alias, check_model_name
from manyleaf.store.registry import Entry, Registry, Version
from manyleaf.tables.rows import RowReader

if TYPE_CHECKING:
    from manyleaf.tables.output.frame import Layout

# Aliased versions always stay loaded; of the others, only the last few to be loaded do.
SPARE_VERSIONS = 8

log = logging.getLogger(__name__)


class Loaded:
    def __init__(self, version: Version, model: Model) -> None:
        self.version = version
        self.model = model
        # Made now, since indexing many categories would stall the first request and all behind it.
        self.reader = RowReader(model.schema)
        self.predictor: Model | Intervals = model
        self._by_coverage: dict[int, Loaded] = {}

    def with_intervals(self, coverage: float) -> "Loaded":
        if (level := level_of(coverage)) not in self._by_coverage:
            own = copy(self)
            own.predictor, own._by_coverage = self.model.intervals(coverage), {}
            vars(own).pop("layout", None)
            self._by_coverage[level] = own
        return self._by_coverage[level]

    @cached_property
    def layout(self) -> "Layout":
        # It needs polars, which is slow to import.
        from manyleaf.tables.output.frame import Layout

        return Layout(self.predictor.schema)


class Catalog:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._changing = threading.RLock()
        self._by_reference: dict[str, Loaded] = {}
        self.entries: dict[str, Entry] = registry.entries()
        self.loaded: dict[Version, Loaded] = {}
        # Why each version failed its last load.
        self.damaged: dict[Version, str] = {}

    def in_memory(self, reference: str) -> Loaded | None:
        """The model for "name", "name@3" or "name@alias", if that needs no disk. Never blocks."""
        return self._by_reference.get(reference)

    def entry(self, name: str) -> Entry:
        entry = self.entries.get(check_model_name(name))
        if entry is None:
            raise NotFoundError(f'there is no model named "{name}"; train it, or list the models')
        return entry

    def resolve(self, reference: str) -> Version:
        name = reference.partition("@")[0]
        entry = self.entry(name)
        version = dict(_references(name, entry)).get(reference)
        if version is None:
            raise NotFoundError(
                f'{reprlib.repr(reference)} names no version or alias of "{name}"; its latest '
                f"version is {max(entry.versions)} and its aliases are {', '.join(entry.aliases)}"
            )
        return version

    def path(self, reference: str) -> Path:
        return self._registry.path(self.resolve(reference))

    def version_made_by(self, name: str, job: str) -> Version | None:
        versions = self.entries.get(name, Entry()).versions.values()
        return next((version for version in versions if version.job == job), None)

    def load(self, version: Version) -> Loaded:
        """Reads the file unless the version is in memory. Raises UnavailableError."""
        if loaded := self.loaded.get(version):
            return loaded
        with self._changing:
            loaded = self.loaded.get(version) or Loaded(version, self._read(version))
            self._swap(self.entries, loaded)
            return loaded

    def load_aliased(self) -> None:
        """A damaged file is logged and passed over, so that the other models still serve."""
        for version in _aliased(self.entries):
            with suppress(UnavailableError):
                self.load(version)

    def publish(self, name: str, model: Model, *, job: str | None, promote: bool) -> Version:
        with self._changing:
            version = self._registry.add(name, model, job=job, promote=promote)
            self._swap(self._registry.entries(), Loaded(version, model))
            return version

    def point(self, alias: str, version: Version) -> None:
        """Moves an alias, but only to a version whose file would load after a restart."""
        check_alias(alias)
        with self._changing:
            loaded = Loaded(version, self._read(version))
            self._registry.point(alias, version)
            self._swap(self._registry.entries(), loaded)

    def _read(self, version: Version) -> Model:
        try:
            model = self._registry.read(version)
        except UnavailableError as error:
            if version not in self.damaged:
                log.error("%s", error)
            self.damaged[version] = str(error)
            raise
        self.damaged.pop(version, None)
        return model

    def _swap(self, entries: dict[str, Entry], added: Loaded) -> None:
        loaded = self.loaded | {added.version: added}
        aliased = _aliased(entries)
        for version in [version for version in loaded if version not in aliased][:-SPARE_VERSIONS]:
            del loaded[version]
        self.loaded = loaded
        self._by_reference = {
            reference: loaded[version]
            for name, entry in entries.items()
            for reference, version in _references(name, entry)
            if version in loaded
        }
        self.entries = entries


def _aliased(entries: dict[str, Entry]) -> set[Version]:
    return {version for entry in entries.values() for version in entry.aliases.values()}


def _references(name: str, entry: Entry) -> Iterator[tuple[str, Version]]:
    yield name, entry.aliases[CURRENT]
    for tag, version in (*entry.versions.items(), *entry.aliases.items()):
        yield f"{name}@{tag}", version
