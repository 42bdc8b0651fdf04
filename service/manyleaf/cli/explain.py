"""manyleaf explain"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from manyleaf.cli.flags import READING_LIMITS, Kept, names, pairs, parse, with_flags
from manyleaf.cli.paths import (
    Destination,
    TableFile,
    check_destination,
    format_of,
    rereadable,
    tidy_on_termination,
)
from manyleaf.cli.remote import ModelSource, Url, model_from
from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.output.destination import replacing


@with_flags(ReadOptions.model_fields | READING_LIMITS)
def explain(
    source: ModelSource,
    file: TableFile,
    out: Destination = None,
    top: Annotated[int, typer.Option(help="Drivers for each output.", min=1)] = 3,
    outputs: Annotated[
        list[str] | None, typer.Option(help="By default, all of them.", metavar="A,B")
    ] = None,
    what_if: Annotated[
        bool, typer.Option("--what-if", help="Set each feature in turn to its typical value.")
    ] = False,
    values: Annotated[
        list[str] | None,
        typer.Option(help="Set each of these in turn to the given value.", metavar="A=X,B=Y"),
    ] = None,
    keep: Kept = None,
    url: Url = None,
    **flags: Any,
) -> None:
    """Write the features that moved each output of each row most: a line for each."""
    options, limits = parse(ReadOptions, flags), parse(Limits, flags).for_streaming()
    if (format_ := format_of(out)) == "npy":
        raise InputError(".npy holds only numbers; choose another suffix for --out")
    if out is not None:
        check_destination(out, Path(source), file)

    from manyleaf.model.driver_table import driver_frames
    from manyleaf.model.drivers import Question
    from manyleaf.tables.files import read_batches
    from manyleaf.tables.output.writers import write_table

    model, given = model_from(source, url), pairs("values", values) if values else None
    question = Question(top, names(outputs) if outputs else None, what_if or bool(given), given)
    with (
        tidy_on_termination(),
        rereadable(file) as path,
        nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream,
    ):
        batches = read_batches(path, model.schema, options, limits, names(keep or []))
        write_table(driver_frames(model, batches, question), format_, stream)
        stream.flush()
