"""The parts that the routes share, and their lifetime."""

import asyncio
import threading
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Receive, Scope

from manyleaf.api.bodies import LARGE_BODIES_AT_ONCE, limited
from manyleaf.api.metrics import Metrics
from manyleaf.api.parser_pool import ParserPool
from manyleaf.api.settings import Settings
from manyleaf.jobs.records import JobRecords
from manyleaf.jobs.runner import Runner
from manyleaf.store.catalog import Catalog
from manyleaf.store.datasets import Datasets
from manyleaf.store.folder import ModelsFolder
from manyleaf.store.registry import Registry


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._folder = ModelsFolder(settings.models)
        self.registry = Registry(self._folder)
        self.catalog = Catalog(self.registry)
        self.jobs = JobRecords(self._folder.database)
        self.datasets = Datasets(self._folder)
        self.runner = Runner(
            self.jobs,
            self.datasets,
            self.catalog,
            settings.for_training(),
            workers=settings.concurrent_jobs,
            niceness=settings.training_niceness,
        )
        self.metrics = Metrics(self.catalog, self.jobs)
        self.parsers = ParserPool(self.catalog, settings)
        # Apart, so that looking into a large upload never holds up a prediction.
        self.inspectors = ParserPool(self.catalog, settings)
        self.large_bodies = asyncio.Semaphore(LARGE_BODIES_AT_ONCE)
        self.ready = threading.Event()

    def start(self) -> None:
        self.datasets.drop_abandoned()
        self.runner.start()
        # In the background, so that a large registry does not hold up the liveness check.
        threading.Thread(target=self._load_models, daemon=True).start()

    def stop(self) -> None:
        self.runner.stop()
        self.parsers.close()
        self.inspectors.close()

    def close(self) -> None:
        self._folder.close()

    def within_body_limit(self, scope: Scope, receive: Receive) -> Receive:
        remedy = "send fewer rows at once, or raise MANYLEAF_MAX_BODY_BYTES"
        settings = self.settings
        return limited(
            scope, receive, settings.max_body_bytes, remedy, settings.body_timeout_seconds
        )

    def _load_models(self) -> None:
        self.catalog.load_aliased()
        self.ready.set()


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Shared = Annotated[Services, Depends(_services)]
