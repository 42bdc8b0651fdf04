"""manyleaf predict"""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from manyleaf.cli.flags import READING_LIMITS, Kept, names, parse, with_flags
from manyleaf.cli.paths import (
    Destination,
    TableFile,
    check_destination,
    format_of,
    rereadable,
    tidy_on_termination,
)
from manyleaf.cli.remote import ModelSource, Url, connect, model_from
from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import count, printable, show
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.output.destination import replacing
from manyleaf.tables.output.formats import FileFormat

_FEATURES_LISTED = 8


@with_flags(ReadOptions.model_fields | READING_LIMITS)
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
    kept_names = list(dict.fromkeys(names(keep or [])))
    format_ = format_ or format_of(out)
    if format_ == "npy" and (kept_names or out is None or out.is_fifo()):
        raise InputError(".npy holds only predictions and needs a file; give --out and no --keep")
    if out is not None:
        check_destination(out, Path(source), file)

    with (
        tidy_on_termination(),
        rereadable(file) as path,
        nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream,
    ):
        if url is None:
            from manyleaf.model.scoring import score_file

            scored: Any = score_file(
                model_from(source, None),
                path,
                options,
                limits,
                stream,
                format_,
                keep=kept_names,
                coverage=coverage,
                n_jobs=n_jobs,
            )
        else:
            asked = options.model_dump(exclude_unset=True) | {
                "keep": kept_names,
                "coverage": coverage,
            }
            with connect(url) as client:
                scored = client.score(source, path, stream, format_, **asked).result
        stream.flush()
    unseen = [_unseen_note(Counter(scored.unseen))] if scored.unseen else []
    for note in [*scored.findings, *unseen]:
        print(printable(f"note: {note}"), file=sys.stderr)


def _unseen_note(unseen: Counter[str]) -> str:
    listed = [f"{n:,} in {show(name)}" for name, n in unseen.most_common(_FEATURES_LISTED)]
    if len(unseen) > _FEATURES_LISTED:
        listed.append(f"the rest in {count(len(unseen) - _FEATURES_LISTED, 'other column')}")
    cells = count(unseen.total(), "cell")
    return f"{cells} had a category unseen in training, read as missing: {', '.join(listed)}"
