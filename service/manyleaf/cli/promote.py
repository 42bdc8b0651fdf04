"""manyleaf promote"""

from typing import Annotated

import typer

from manyleaf.cli.models import aliases_line
from manyleaf.cli.remote import Url, connect


def promote(
    name: Annotated[str, typer.Argument(help="The model.")],
    version: Annotated[int | None, typer.Argument(help="Its version.", min=1)] = None,
    back: Annotated[bool, typer.Option("--back", help="Roll back, in place of a version.")] = False,
    alias: Annotated[str, typer.Option(help="The alias to move.")] = "current",
    force: Annotated[
        bool, typer.Option("--force", help="Even if the inputs or outputs change.")
    ] = False,
    url: Url = None,
) -> None:
    """Make a version of a service's model live, or return to the one before."""
    if back == (version is not None):
        raise typer.BadParameter("give one of them", param_hint="VERSION or --back")
    with connect(url) as client:
        if version is None:
            aliases = client.rollback(name, alias, force=force)
        else:
            aliases = client.promote(name, version, alias, force=force)
    print(aliases_line(name, aliases))
