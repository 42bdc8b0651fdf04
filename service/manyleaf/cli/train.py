"""manyleaf train"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from manyleaf.cli.flags import given, names, parse, with_flags
from manyleaf.cli.paths import TableFile, check_destination, rereadable, tidy_on_termination
from manyleaf.errors import InputError
from manyleaf.tables.context import in_validation_set
from manyleaf.tables.examples import DataNotes
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import count, printable, show_some
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params

if TYPE_CHECKING:
    from manyleaf.model.model import Model

_HELD_OUT = {
    "validation set": "the validation set",
    "latest rows": "the latest rows by {notes.time_column}",
    "whole groups": "whole groups of {notes.group_column}",
    "stratified": "a stratified share",
    "random": "a random share",
}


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
    **flags: Any,
) -> None:
    """Train a model on a table and print its held-out scores."""
    params = Params.parse(given(Params, flags))
    options, limits = parse(DataOptions, flags), parse(Limits, flags)
    if out.is_file() and out.suffix != ".manyleaf":
        raise InputError(f"--out {out} exists and is not a .manyleaf file; choose another name")
    check_destination(out)

    from manyleaf.cli.progress import progress_bar
    from manyleaf.tables.files import read_examples, read_validation
    from manyleaf.training import train as training

    held_out = None
    with tidy_on_termination():
        with rereadable(file) as path:
            schema, examples = read_examples(path, names(targets), options, limits)
        if validation is not None:
            with rereadable(validation) as path, in_validation_set():
                held_out = read_validation(path, schema, options, limits)
    with progress_bar() as on_progress:
        model = training.train(
            schema, examples, params, validation=held_out, on_progress=on_progress
        )
    model.save(out)
    lines = _summary(model, len(examples.targets))
    print(*map(printable, lines), printable(f"Saved: {out}"), sep="\n")


def _summary(model: "Model", rows: int) -> Iterator[str]:
    schema, report = model.schema, model.report
    notes = report.data
    yield f"Task: {schema.task}{' (inferred; --task overrides it)' if notes.task_inferred else ''}"
    kinds = schema.feature_kinds
    others = [f"{kinds.count(kind):,} {kind}" for kind in sorted(set(kinds))]
    features = f"{count(len(kinds), 'feature')} ({', '.join(others)})"
    yield f"Data: {count(rows, 'row')}, {features}, {count(len(schema.outputs), 'output')}"
    yield from _left_out(notes)
    yield f"Rounds: {report.rounds:,}"
    if report.loss is None or report.held_out is None:
        yield "No rows were held out, so there are no scores."
    else:
        how = _HELD_OUT[report.held_out].format(notes=notes)
        yield f"Held-out {report.metric} on {count(report.held_out_rows, 'row')}, {how}:"
        width = max(map(len, report.scores), default=0)
        for output, score in report.scores.items():
            yield f"  {output:{width}}  {'no known value' if score is None else f'{score:.6g}'}"
        unit = " standard deviations" if report.metric == "rmse" else ""
        yield f"Mean over the targets: {report.loss:.6g}{unit}"
    if notes.findings:
        yield "Findings:"
        yield from (f"  {finding}" for finding in notes.findings)


def _left_out(notes: DataNotes) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in notes.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        yield "Left out:"
        yield from (f"  {show_some(columns)}: {reason}" for reason, columns in by_reason.items())
