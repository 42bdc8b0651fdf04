"""manyleaf train"""

from contextlib import ExitStack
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
        with tidy_on_termination(), ExitStack() as stack:
            client = stack.enter_context(connect(url))
            table, held_out = (
                own and stack.enter_context(rereadable(own)) for own in (file, validation)
            )
            order: dict[str, Any] = options.model_dump(exclude_unset=True) | {
                "init_model": init_model
            }
            asked = params.model_dump(mode="json", exclude_unset=True)
            job = client.train(
                str(model),
                table,
                names(targets),
                asked,
                validation=held_out,
                promote=promote,
                **order,
            )
            trained = client.download(f"{job.model}@{job.version}")
        lines = [*summary(trained, job.data.rows if job.data else 0)]
        lines.append(f"Published: {job.model}@{job.version}; {job.live_reason}")
    if out is not None:
        trained.save(out)
        lines.append(f"Saved: {out}")
    print(*map(printable, lines), sep="\n")


def _train_here(
    file: Path,
    targets: list[str],
    params: Params,
    options: DataOptions,
    limits: Limits,
    validation: Path | None,
    init_model: str | None,
) -> tuple["Model", int]:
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
