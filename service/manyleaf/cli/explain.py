"""manyleaf explain"""

from typing import Annotated, Any

import typer

from manyleaf.cli.answers import Destination, Kept, answering, format_of, kept_names, print_notes
from manyleaf.cli.flags import READING_FLAGS, names, pairs, parse, with_flags
from manyleaf.cli.paths import TableFile
from manyleaf.cli.remote import ModelSource, Url, model_from
from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import ReadOptions


@with_flags(READING_FLAGS)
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
    given = pairs("values", values) if values else None

    from manyleaf.model.driver_table import driver_frames
    from manyleaf.model.drivers import Question
    from manyleaf.model.scoring import Scored
    from manyleaf.tables.examples import Batch
    from manyleaf.tables.files import read_batches
    from manyleaf.tables.output.writers import write_table

    def noted(batch: Batch) -> Batch:
        seen.findings = batch.findings
        seen.unseen.update(batch.unseen)
        return batch

    question = Question(top, names(outputs) if outputs else None, what_if or bool(given), given)
    seen = Scored()
    with answering(source, file, out) as (path, stream):
        model = model_from(source, url)
        batches = read_batches(path, model.schema, options, limits, kept_names(keep))
        write_table(driver_frames(model, map(noted, batches), question), format_, stream)
    print_notes(seen.findings, seen.unseen)
