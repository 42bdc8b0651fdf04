"""The registry as one process's requests see it: names resolve, and models stay, in memory.

Readers take no lock. Each change builds new dictionaries and swaps them in, so a request is
answered by one whole version.
"""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from time import perf_counter

from manyleaf.errors import ModelFileError
from manyleaf.logs import fields
from manyleaf.model.model import Model
from manyleaf.store.errors import NotFoundError, RefusedError, UnavailableError
from manyleaf.store.loaded import Loaded
from manyleaf.store.registry import Registry
from manyleaf.store.versions import Entry, Version

LOADS_AT_ONCE = 4
# The database learns of a version's use at once, and then this often.
SECONDS_BETWEEN_MARKS = 60.0

log = logging.getLogger(__name__)


class Catalog:
    """Aliased versions stay loaded. Of the rest, the least lately used go once `max_bytes` is
    passed, but never the one that was loaded last."""

    def __init__(self, registry: Registry, max_bytes: int, window_seconds: float = 0) -> None:
        self._registry = registry
        self._max_bytes, self._window_seconds = max_bytes, window_seconds
        self._generation = -1
        self._has_fetched = False
        self._newest: set[Version] = set()
        self._refreshing, self._swapping = threading.Lock(), threading.RLock()
        self._loaders = ThreadPoolExecutor(LOADS_AT_ONCE, "loader")
        self._fetches: dict[str, Future[Loaded]] = {}
        self._loading: dict[Version, threading.Lock] = {}
        self._marked: dict[str, float] = {}
        self._by_reference: dict[str, Loaded] = {}
        self.entries: dict[str, Entry] = registry.entries()
        self.loaded: dict[Version, Loaded] = {}
        self.loads = 0
        # Why each version failed its last load.
        self.damaged: dict[Version, str] = {}
        # By file key, the perf_counter of the last answer. Requests write it.
        self.used: dict[str, float] = {}

    def in_memory(self, reference: str) -> Loaded | None:
        """The model for "name", "name@3" or "name@alias", if that needs no disk. Never blocks."""
        return self._by_reference.get(reference)

    def get(self, reference: str) -> Loaded:
        """Waits for the load, if one is needed."""
        return self.in_memory(reference) or self.fetch(reference).result()

    def fetch(self, reference: str) -> Future[Loaded]:
        """Asks the database, and loads the version. Callers that overlap share the work."""
        with self._swapping:
            future = self._fetches.get(reference)
            # One that has begun may have looked before the caller's version was published.
            if future is None or future.running() or future.done():
                future = self._fetches[reference] = self._loaders.submit(self._fetch, reference)
            return future

    def refresh(self) -> None:
        """Takes in other processes' changes. An alias moves only once its new version is loaded."""
        with self._refreshing:
            generation = self._registry.generation()
            # A fetch may have loaded a version just after it was deleted.
            if generation == self._generation and not self._has_fetched:
                return
            self._has_fetched = False
            entries, fresh = self._registry.entries(), {}
            for version in _aliased(entries):
                # A damaged file is passed over, so that the other models still serve.
                if version not in self.damaged or version not in _aliased(self.entries):
                    with suppress(UnavailableError, NotFoundError):
                        fresh[version] = self._load(version)
            self._swap(entries, fresh)
            self._generation = generation

    def mark_used(self) -> None:
        """Tells the database which versions have answered, so that nobody deletes one unawares."""
        used, now = self.used.copy(), perf_counter()
        due = {
            key
            for key, at in used.items()
            if key not in self._marked or self._marked[key] < min(at, now - SECONDS_BETWEEN_MARKS)
        }
        if due:
            self._registry.mark_used([v for v in _all(self.entries) if v.file_key in due])
            self._marked |= dict.fromkeys(due, now)

    def close(self) -> None:
        self._loaders.shutdown(cancel_futures=True)

    def _fetch(self, reference: str) -> Loaded:
        try:
            while True:
                version = self._registry.resolve(reference)
                # If it is deleted before it is read, the reference may name another by then.
                with suppress(NotFoundError):
                    loaded = self._load(version)
                    self._has_fetched = True
                    return loaded
        finally:
            with self._swapping:
                self._fetches.pop(reference, None)

    def _load(self, version: Version) -> Loaded:
        with self._loading.setdefault(version, threading.Lock()):
            if loaded := self.loaded.get(version):
                return loaded
            try:
                model = Model.from_bytes(self._registry.read(version))
                loaded = Loaded(version, model, self._window_seconds)
            except (UnavailableError, RefusedError, ModelFileError, MemoryError) as error:
                if version not in self.damaged:
                    log.error("a model file cannot be loaded", extra=fields(version=str(version)))
                self.damaged[version] = str(error) or f"{version} does not fit in memory"
                raise UnavailableError(self.damaged[version]) from None
            self.damaged.pop(version, None)
            self.loads += 1
            self._swap(None, {version: loaded})
            return loaded

    def _swap(self, entries: dict[str, Entry] | None, fresh: Mapping[Version, Loaded]) -> None:
        with self._swapping:
            loaded = self.loaded | dict(fresh)
            if entries is not None:
                loaded = self._forget_deleted(entries, loaded)
            entries = self.entries if entries is None else entries
            size = sum(own.nbytes for own in loaded.values())
            aliased = _aliased(entries)
            self._newest = (fresh.keys() - aliased) or self._newest
            spare = loaded.keys() - aliased - self._newest
            for version in sorted(spare, key=lambda own: self.used.get(own.file_key, 0.0)):
                if size > self._max_bytes:
                    size -= loaded.pop(version).nbytes
            self._by_reference = {
                reference: loaded[version]
                for name in entries.keys() & {own.model for own in loaded}
                for reference, version in entries[name].references()
                if version in loaded
            }
            self.loaded, self.entries = loaded, entries

    def _forget_deleted(
        self, entries: dict[str, Entry], loaded: dict[Version, Loaded]
    ) -> dict[Version, Loaded]:
        present = _all(entries)
        keys = {version.file_key for version in present}
        for by_version in (self._loading, self.damaged):
            for version in {*by_version} - present:
                by_version.pop(version, None)
        for by_key in (self.used, self._marked):
            for key in {*by_key} - keys:
                by_key.pop(key, None)
        return {version: own for version, own in loaded.items() if version in present}


def _aliased(entries: Mapping[str, Entry]) -> set[Version]:
    return {version for entry in entries.values() for version in entry.aliases.values()}


def _all(entries: Mapping[str, Entry]) -> set[Version]:
    return {version for entry in entries.values() for version in entry.versions.values()}
