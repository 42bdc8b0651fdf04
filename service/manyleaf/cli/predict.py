"""manyleaf predict"""

from typing import Annotated, Any

import typer

from manyleaf.cli.answers import Destination, Kept, answering, format_of, kept_names, print_notes
from manyleaf.cli.flags import READING_FLAGS, parse, with_flags
from manyleaf.cli.paths import TableFile
from manyleaf.cli.remote import ModelSource, Url, connect, model_from
from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.output.formats import FileFormat


@with_flags(READING_FLAGS)
def predict(
    source: ModelSource,
    file: TableFile,
    out: Destination = None,
    format_: Annotated[
        FileFormat | None, typer.Option("--format", help="The output's format, if not by suffix.")
    ] = None,
    keep: Kept = None,
    coverage: Annotated[
        float | None,
        typer.Option(help="Add intervals that hold this share of the values, such as 0.9."),
    ] = None,
    n_jobs: Annotated[
        int | None, typer.Option(help="Threads for the trees; all by default.", min=1, max=256)
    ] = None,
    url: Url = None,
    **flags: Any,
) -> None:
    """Write a model's predictions for a table: CSV on standard output, or a file."""
    options, limits = parse(ReadOptions, flags), parse(Limits, flags).for_streaming()
    kept, format_ = kept_names(keep), format_ or format_of(out)
    if format_ == "npy" and (kept or out is None or out.is_fifo()):
        raise InputError(".npy holds only predictions and needs a file; give --out and no --keep")

    asked: dict[str, Any] = {"keep": kept, "coverage": coverage}
    with answering(source, file, out) as (path, stream):
        if url is None:
            from manyleaf.model.scoring import score_file

            model = model_from(source, None)
            scored: Any = score_file(
                model, path, options, limits, stream, format_, **asked, n_jobs=n_jobs
            )
        else:
            asked |= options.model_dump(exclude_unset=True)
            with connect(url) as client:
                scored = client.score(source, path, stream, format_, **asked).result
    print_notes(scored.findings, scored.unseen)
