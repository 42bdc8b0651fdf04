"""manyleaf backup"""

from pathlib import Path
from typing import Annotated

import typer

from manyleaf.errors import ManyleafError
from manyleaf.tables.messages import count, show_some


def backup(
    destination: Annotated[Path, typer.Argument(help="A new folder.", metavar="DEST")],
    models: Annotated[
        Path, typer.Option(help="The folder to copy.", envvar="MANYLEAF_MODELS", metavar="DIR")
    ] = Path("models"),
) -> None:
    """Copy a models folder, even one in use. To restore it, serve the copy."""
    from manyleaf.store.backup import back_up

    copied, lost = back_up(models, destination)
    print(f"copied the database and {count(copied, 'file')} to {destination}")
    if lost:
        raise ManyleafError(f"the models folder has lost {show_some(lost)}, so the copy has too")
