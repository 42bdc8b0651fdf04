"""manyleaf worker"""

from contextlib import suppress
from typing import Any

from manyleaf.api.settings import Settings
from manyleaf.cli.flags import with_flags
from manyleaf.cli.serve import settings_from
from manyleaf.errors import InputError
from manyleaf.jobs.settings import JobSettings
from manyleaf.tables.limits import Limits


@with_flags(
    {"models": Settings.model_fields["models"]} | JobSettings.model_fields | Limits.model_fields
)
def worker(**flags: Any) -> None:
    """Run the jobs of a shared repository. Flags override the MANYLEAF_* variables."""
    settings = settings_from(flags)
    if settings.database is None:
        raise InputError(
            "set MANYLEAF_DATABASE_URL; without it, manyleaf serve runs all jobs itself"
        )
    if settings.concurrent_jobs == 0:
        raise InputError("a worker must run jobs; set --concurrent-jobs above 0")

    from manyleaf.api.opening import open_repository
    from manyleaf.jobs.worker import work
    from manyleaf.logs import start_logging

    with open_repository(settings) as repository:
        start_logging()
        work(repository, settings, settings.for_training(), _announce)


def _announce(is_up: bool) -> None:
    # The log says why it is not. Whoever read the first line may have closed the pipe.
    if is_up:
        with suppress(OSError):
            print("manyleaf is waiting for jobs", flush=True)
