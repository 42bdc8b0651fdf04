"""manyleaf move"""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from manyleaf.cli.backup import Models, report_copy
from manyleaf.errors import InputError


def move(
    source: Annotated[
        Path, typer.Argument(help="An embedded repository, whose server is stopped.", metavar="DIR")
    ],
    models: Models,
) -> None:
    """Copy a models folder to MANYLEAF_DATABASE_URL and MANYLEAF_MODELS. The folder stays."""
    from manyleaf.store import copies
    from manyleaf.store.repository import DATABASE_FILE, Repository

    if not (url := os.environ.get("MANYLEAF_DATABASE_URL")):
        raise InputError("set MANYLEAF_DATABASE_URL to the PostgreSQL database to move to")
    if not (source / DATABASE_FILE).is_file():
        raise InputError(f"{source} has no {DATABASE_FILE}; name a models folder")
    with closing(Repository(source)) as embedded, closing(Repository(models, url)) as shared:
        report_copy(*copies.move(embedded, shared), models)
