"""manyleaf train"""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from manyleaf.cli.flags import given, names, parse, with_flags
from manyleaf.cli.paths import TableFile, rereadable, tidy_on_termination
from manyleaf.cli.remote import ModelDestination, ModelName, Url, check_model_destination, connect
from manyleaf.tables.context import in_validation_set
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import printable
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params

if TYPE_CHECKING:
    from manyleaf import Model
    from manyleaf.jobs.job import Job


@with_flags(DataOptions.model_fields | Params.model_fields | Limits.model_fields)
def train(
    file: TableFile,
    targets: Annotated[list[str], typer.Option(help="The columns to predict.", metavar="A,B")],
    out: ModelDestination = None,
    validation: Annotated[
        Path | None,
        typer.Option(
            help="A table to stop on and score, in place of held-out rows.", metavar="FILE"
        ),
    ] = None,
    init_model: Annotated[
        str | None,
        typer.Option(help="A model to add trees to. It is left as it is.", metavar="MODEL"),
    ] = None,
    url: Url = None,
    model: ModelName = None,
    promote: Annotated[
        Literal["never", "always", "if_better"],
        typer.Option(help="With --url: whether the new version goes live."),
    ] = "never",
    **flags: Any,
) -> None:
    """Train a model on a table and print its held-out scores."""
    params = Params.parse(given(Params, flags))
    options, limits = parse(DataOptions, flags), parse(Limits, flags)
    check_model_destination(out, url, model)

    from manyleaf.cli.summary import summary

    if url is None:
        trained, rows = _train_here(
            file, names(targets), params, options, limits, validation, init_model
        )
        lines = [*summary(trained, rows)]
    else:
        order = options.model_dump(exclude_unset=True) | {
            "model": model,
            "targets": names(targets),
            "params": params.model_dump(mode="json", exclude_unset=True),
            "init_model": init_model,
            "promote": promote,
        }
        trained, job = _train_there(url, file, validation, order)
        lines = [*summary(trained, job.data.rows if job.data else 0)]
        lines.append(f"Published: {job.model}@{job.version}; {job.live_reason}")
    if out is not None:
        trained.save(out)
        lines.append(f"Saved: {out}")
    print(*map(printable, lines), sep="\n")


def _train_there(
    url: str, file: Path, validation: Path | None, order: dict[str, Any]
) -> tuple[Model, Job]:
    with (
        tidy_on_termination(),
        connect(url) as client,
        rereadable(file) as table,
        rereadable(validation) if validation else nullcontext() as held_out,
    ):
        job = client.train(table=table, validation=held_out, **order)
        return client.download(f"{job.model}@{job.version}"), job


def _train_here(
    file: Path,
    targets: list[str],
    params: Params,
    options: DataOptions,
    limits: Limits,
    validation: Path | None,
    init_model: str | None,
) -> tuple[Model, int]:
    from manyleaf.cli.progress import progress_bar
    from manyleaf.model.model import load
    from manyleaf.tables.files import read_validation
    from manyleaf.training import train as training
    from manyleaf.training.files import read_training

    held_out, base = None, load(init_model) if init_model else None
    with tidy_on_termination():
        with rereadable(file) as path:
            schema, examples = read_training(path, targets, options, limits, params, base)
        if validation is not None:
            with rereadable(validation) as path, in_validation_set():
                held_out = read_validation(path, schema, options, limits)
    with progress_bar() as on_progress:
        model = training.train(
            schema, examples, params, validation=held_out, on_progress=on_progress, base=base
        )
    return model, len(examples.targets)
