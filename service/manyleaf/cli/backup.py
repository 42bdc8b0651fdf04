"""manyleaf backup"""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from manyleaf.errors import ManyleafError
from manyleaf.tables.messages import count, show_some

Models = Annotated[
    str, typer.Option(help="The folder or s3:// URL.", envvar="MANYLEAF_MODELS", metavar="DIR")
]


def backup(
    destination: Annotated[Path, typer.Argument(help="A new folder.", metavar="DEST")],
    models: Models = "models",
) -> None:
    """Copy a repository, even one in use. To restore it, serve the copy."""
    from manyleaf.store.copies import back_up
    from manyleaf.store.repository import Repository

    with closing(
        Repository(models, os.environ.get("MANYLEAF_DATABASE_URL") or None, as_guest=True)
    ) as source:
        report_copy(*back_up(source, destination), str(destination))


def report_copy(copied: int, lost: list[str], destination: str) -> None:
    print(f"copied the database and {count(copied, 'file')} to {destination}")
    if lost:
        raise ManyleafError(f"the models folder has lost {show_some(lost)}, so the copy has too")
