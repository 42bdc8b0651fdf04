"""manyleaf train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from manyleaf.cli.flags import given, names, parse, with_flags
from manyleaf.cli.paths import TableFile, check_destination, rereadable, tidy_on_termination
from manyleaf.errors import InputError
from manyleaf.tables.context import in_validation_set
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import printable
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params


@with_flags(DataOptions.model_fields | Params.model_fields | Limits.model_fields)
def train(
    file: TableFile,
    targets: Annotated[list[str], typer.Option(help="The columns to predict.", metavar="A,B")],
    out: Annotated[Path, typer.Option(help="Where to write the model.", metavar="M.manyleaf")],
    validation: Annotated[
        Path | None,
        typer.Option(
            help="A table to stop on and score, in place of held-out rows.", metavar="FILE"
        ),
    ] = None,
    init_model: Annotated[
        Path | None,
        typer.Option(help="A model to add trees to. It is left as it is.", metavar="M.manyleaf"),
    ] = None,
    **flags: Any,
) -> None:
    """Train a model on a table and print its held-out scores."""
    params = Params.parse(given(Params, flags))
    options, limits = parse(DataOptions, flags), parse(Limits, flags)
    if out.is_file() and out.suffix != ".manyleaf":
        raise InputError(f"--out {out} exists and is not a .manyleaf file; choose another name")
    check_destination(out)

    from manyleaf.cli.progress import progress_bar
    from manyleaf.cli.summary import summary
    from manyleaf.model.model import load
    from manyleaf.tables.files import read_validation
    from manyleaf.training import train as training
    from manyleaf.training.files import read_training

    held_out, base = None, load(init_model) if init_model else None
    with tidy_on_termination():
        with rereadable(file) as path:
            schema, examples = read_training(path, names(targets), options, limits, params, base)
        if validation is not None:
            with rereadable(validation) as path, in_validation_set():
                held_out = read_validation(path, schema, options, limits)
    with progress_bar() as on_progress:
        model = training.train(
            schema, examples, params, validation=held_out, on_progress=on_progress, base=base
        )
    model.save(out)
    lines = summary(model, len(examples.targets))
    print(*map(printable, lines), printable(f"Saved: {out}"), sep="\n")
