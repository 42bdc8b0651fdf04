"""The repository that the settings name, for a process that stays."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from manyleaf.api.settings import Settings
from manyleaf.store.files import is_bucket
from manyleaf.store.repository import Repository
from manyleaf.store.scratch import own_scratch


@contextmanager
def open_repository(settings: Settings) -> Iterator[Repository]:
    with (
        own_scratch() if is_bucket(settings.models) else nullcontext(),
        closing(Repository(settings.models, settings.database)) as repository,
    ):
        yield repository
