"""The parts that one worker's routes share, and their lifetime."""

import threading
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Receive, Scope

from manyleaf.api.admission import Room, Turns
from manyleaf.api.bodies import LARGE_BODIES_AT_ONCE, limited
from manyleaf.api.heap import return_freed_memory
from manyleaf.api.parser_pool import ParserPool
from manyleaf.api.settings import Settings
from manyleaf.api.tally import Tally
from manyleaf.api.team import Team
from manyleaf.core.threads import thread_count
from manyleaf.jobs.cleanup import Cleanup
from manyleaf.jobs.loop import Loop
from manyleaf.jobs.records import JobRecords
from manyleaf.store.catalog import Catalog
from manyleaf.store.datasets import Datasets
from manyleaf.store.registry import Registry
from manyleaf.store.repository import Repository

SECONDS_BETWEEN_REFRESHES = 0.25
# Each holds a file open, or polls the database.
UPLOADS_AT_ONCE = STREAMS_AT_ONCE = 128
# By the setting that limits it.
_SMALLER_BODY = {
    "max_body_bytes": "send fewer rows at once",
    "max_upload_bytes": "send a smaller file",
    "max_model_bytes": "prune the model",
}


class Services:
    def __init__(self, settings: Settings, repository: Repository, team: Team) -> None:
        self.settings, self.repository, self.team = settings, repository, team
        self.registry = Registry(repository)
        self.catalog = Catalog(
            self.registry, settings.model_cache_bytes, settings.drift_window_seconds
        )
        self.jobs = JobRecords(repository.database, settings.max_queued_jobs)
        self.cleanup = Cleanup(repository)
        self.datasets = Datasets(repository)
        self.tally = Tally(self.catalog)
        team.own, team.windows = self.tally.snapshot, self.tally.windows
        self.parsers = ParserPool(self.catalog, settings)
        # Apart, so that looking into a large upload never holds up a prediction.
        self.inspectors = ParserPool(self.catalog, settings)

        waiting = settings.max_waiting
        self.requests = Room(settings.max_requests, "with other requests", "MAX_REQUESTS")
        self.large_bodies = Turns(LARGE_BODIES_AT_ONCE, waiting, "with other large bodies")
        self.large_predictions = Room(thread_count(None) + waiting, "predicting", "MAX_WAITING")
        self.explanations = Turns(1, waiting, "explaining")
        self.model_uploads = Turns(2, waiting, "with other model uploads")
        self.model_downloads = Turns(2, waiting, "with other model downloads")
        self.uploads = Room(UPLOADS_AT_ONCE, "with other uploads")
        self.streams = Room(STREAMS_AT_ONCE, "with other event streams")

        self.ready, self.stopping = threading.Event(), threading.Event()
        self._unloaded = 0

    def start(self) -> None:
        # In the background, so that a large registry does not hold up the liveness check.
        complaint = "the registry cannot be followed; loaded models still serve"
        self._watcher = Loop(self._watch, SECONDS_BETWEEN_REFRESHES, complaint).start(self.stopping)

    def begin_stopping(self) -> None:
        self.stopping.set()
        self.team.begin_stopping()

    def close(self) -> None:
        self.stopping.set()
        self._watcher.join()
        self.parsers.close()
        self.inspectors.close()
        self.catalog.close()

    def within_limit(
        self, scope: Scope, receive: Receive, setting: str = "max_body_bytes"
    ) -> Receive:
        remedy = f"{_SMALLER_BODY[setting]}, or raise MANYLEAF_{setting.upper()}"
        most, timeout = getattr(self.settings, setting), self.settings.body_timeout_seconds
        return limited(scope, receive, most, remedy, timeout)

    def _watch(self) -> None:
        # Before the refresh, which gives requests time to let go of what the last one unloaded.
        before, self._unloaded = self._unloaded, self.catalog.loads - len(self.catalog.loaded)
        if self._unloaded != before:
            return_freed_memory()
        self.team.report()
        self.catalog.refresh()
        if not self.ready.is_set():
            self.ready.set()
            self.team.start()
        self.tally.forget_deleted()
        self.catalog.mark_used()


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Shared = Annotated[Services, Depends(_services)]
