"""What commands share when they work with a running service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from manyleaf.cli.paths import check_destination
from manyleaf.errors import InputError

if TYPE_CHECKING:
    from manyleaf import Client, Model

Url = Annotated[
    str | None,
    typer.Option("--url", help="A running service. Its key is MANYLEAF_API_KEY.", metavar="URL"),
]
ModelSource = Annotated[
    str,
    typer.Argument(
        help="A saved model; with --url, a name, name@3 or name@alias.", metavar="MODEL"
    ),
]
ModelName = Annotated[
    str | None, typer.Option(help="With --url: the model's name.", metavar="NAME")
]
ModelDestination = Annotated[
    Path | None, typer.Option(help="Where to write the model.", metavar="M.manyleaf")
]


def check_model_destination(out: Path | None, url: str | None, name: str | None) -> None:
    if (url is None) != (name is None):
        raise typer.BadParameter("give both or neither", param_hint="--url and --model")
    if out is None and url is None:
        raise typer.BadParameter("give it, or --url and --model", param_hint="--out")
    if out is not None:
        if out.is_file() and out.suffix != ".manyleaf":
            raise InputError(f"--out {out} exists and is not a .manyleaf file; choose another name")
        check_destination(out)


def connect(url: str | None) -> Client:
    from manyleaf.client import Client

    return Client(url)


def model_from(source: str, url: str | None) -> Model:
    if url is None:
        from manyleaf import load

        return load(Path(source))
    with connect(url) as client:
        return client.download(source)
