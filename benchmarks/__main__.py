"""The command line of the benchmarks."""

import secrets
import signal
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.options import Options
from benchmarks.peers import PEERS
from benchmarks.report import print_setting
from manyleaf.core.threads import available_threads

_PEERS = [*PEERS, "onnxruntime", "tl2cgen", "mlserver", "fastapi", "scikit-learn"]


class Suite(StrEnum):
    training = "training"
    prediction = "prediction"
    explanation = "explanation"
    imports = "imports"
    memory = "memory"
    accuracy = "accuracy"
    presets = "presets"
    losses = "losses"
    serving = "serving"
    reading = "reading"
    cluster = "cluster"
    streaming = "streaming"
    matrix = "matrix"


def main(
    suites: Annotated[list[Suite] | None, typer.Argument(help="By default, all of them.")] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="The folder with index.json, peers.json and sets/."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default, a fresh one.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="By default, all.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Lines to run, by name or pattern, such as 100k-50-16,letter,k4-*,peak."),
    ] = None,
    peers: Annotated[str, typer.Option(help="Peers to run, or none.")] = ",".join(_PEERS),
    cap: Annotated[float, typer.Option(min=0, help="Seconds before a peer is stopped.")] = 600,
    scale: Annotated[float, typer.Option(min=0, help="Multiplies every number of rows.")] = 1,
    mlserver: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The mlserver program, for serving."),
    ] = None,
) -> None:
    """Measure manyleaf beside its peers, and print the results as Markdown."""
    options = Options(
        seed=secrets.randbelow(1_000_000) if seed is None else seed,
        threads=threads or available_threads(),
        data=data,
        only=[name for names in only or [] for name in names.split(",")],
        peers=_chosen_peers(peers),
        cap=cap,
        scale=scale,
        mlserver=mlserver,
    )
    # As an exception, a termination also stops the child or server that is running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print_setting(options)
    for suite in suites or Suite:
        import_module(f"benchmarks.{suite}").run(options)
    if unmatched := set(options.only) - options.matched:
        raise typer.BadParameter(f"no line is named {', '.join(unmatched)}", param_hint="--only")


def _chosen_peers(text: str) -> list[str]:
    """`xgboost` stands for both of its variants."""
    prefixes = tuple(name for name in text.split(",") if name not in ("", "none"))
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in _PEERS):
            raise typer.BadParameter(f"choose from {', '.join(_PEERS)}", param_hint="--peers")
    return [name for name in _PEERS if name.startswith(prefixes)]


if __name__ == "__main__":
    typer.run(main)
