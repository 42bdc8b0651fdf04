"""manyleaf predict"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer
from numpy.typing import NDArray

from manyleaf.cli.flags import names, parse, with_flags
from manyleaf.cli.paths import TableFile, check_destination, rereadable, tidy_on_termination
from manyleaf.errors import InputError
from manyleaf.tables.examples import Batch
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import count, printable, show
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.output.destination import replacing
from manyleaf.tables.output.formats import SUFFIXES, FileFormat

if TYPE_CHECKING:
    import polars as pl

    from manyleaf.model.intervals import Intervals
    from manyleaf.model.model import Model

# Predictions are made in slices of about this many numbers, however many outputs there are.
_VALUES_PER_SLICE = 1 << 21
_FEATURES_LISTED = 8
_LIMITS = {
    name: field
    for name, field in Limits.model_fields.items()
    if name in ("max_bytes", "max_rows", "max_columns", "max_cells", "max_json_depth")
}


@with_flags(ReadOptions.model_fields | _LIMITS)
def predict(
    model_file: Annotated[Path, typer.Argument(help="A saved model.", metavar="MODEL")],
    file: TableFile,
    out: Annotated[
        Path | None,
        typer.Option(help="Where to write, in the format that its suffix names.", metavar="FILE"),
    ] = None,
    format_: Annotated[
        FileFormat | None, typer.Option("--format", help="The output's format, if not by suffix.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="Input columns, such as an id, to carry through.", metavar="A,B"),
    ] = None,
    coverage: Annotated[
        float | None,
        typer.Option(help="Add intervals that hold this share of the values, such as 0.9."),
    ] = None,
    n_jobs: Annotated[
        int | None, typer.Option(help="Threads for the trees; all by default.", min=1, max=256)
    ] = None,
    **flags: Any,
) -> None:
    """Write a model's predictions for a table: CSV on standard output, or a file."""
    options, limits = parse(ReadOptions, flags), parse(Limits, flags).for_streaming()
    kept_names = list(dict.fromkeys(names(keep or [])))
    format_ = format_ or _format_of(out)
    if format_ == "npy" and (kept_names or out is None or out.is_fifo()):
        raise InputError(".npy holds only predictions and needs a file; give --out and no --keep")
    if out is not None:
        check_destination(out, model_file, file)

    from manyleaf import load
    from manyleaf.tables.files import read_batches

    model = load(model_file)
    predictor = model if coverage is None else model.intervals(coverage)
    unseen: Counter[str] = Counter()
    notes: list[str] = []
    with (
        tidy_on_termination(),
        rereadable(file) as path,
        ThreadPoolExecutor(1) as reader,
        nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream,
    ):
        batches = _read_ahead(reader, read_batches(path, model.schema, options, limits, kept_names))
        _write(_predictions(predictor, batches, n_jobs, unseen, notes), predictor, format_, stream)
        stream.flush()
    for note in [*notes, _unseen_note(unseen)] if unseen else notes:
        print(printable(f"note: {note}"), file=sys.stderr)


def _format_of(out: Path | None) -> FileFormat:
    if out is None or not out.suffix:
        return "csv"
    if out.suffix.lower() not in SUFFIXES:
        known = ", ".join(SUFFIXES)
        raise InputError(f"--out {out}: cannot write {out.suffix}; use {known}, or give --format")
    return SUFFIXES[out.suffix.lower()]


def _read_ahead(reader: Executor, batches: Iterator[Batch]) -> Iterator[Batch]:
    """The next batch is read while this one is predicted and written."""
    coming = reader.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = reader.submit(next, batches, None)
        yield batch


def _predictions(
    model: "Model | Intervals",
    batches: Iterable[Batch],
    n_jobs: int | None,
    unseen: Counter[str],
    notes: list[str],
) -> Iterator[tuple[NDArray[Any], "pl.DataFrame | None"]]:
    step = _VALUES_PER_SLICE // len(model.schema.outputs)
    for matrix, unseen_here, kept, findings in batches:
        notes[:] = findings
        unseen.update(unseen_here)
        for start in range(0, max(len(matrix), 1), step):
            rows = slice(start, start + step)
            yield model.predict_encoded(matrix[rows], n_jobs), None if kept is None else kept[rows]


def _write(
    slices: Iterator[tuple[NDArray[Any], "pl.DataFrame | None"]],
    model: "Model | Intervals",
    format_: FileFormat,
    stream: BinaryIO,
) -> None:
    from manyleaf.tables.output.frame import Layout
    from manyleaf.tables.output.npy import write_npy
    from manyleaf.tables.output.writers import write_table

    if format_ == "npy":
        write_npy((predictions for predictions, _ in slices), len(model.schema.outputs), stream)
    else:
        layout = Layout(model.schema)
        write_table((layout.frame(*pair) for pair in slices), format_, stream)


def _unseen_note(unseen: Counter[str]) -> str:
    listed = [f"{n:,} in {show(name)}" for name, n in unseen.most_common(_FEATURES_LISTED)]
    if len(unseen) > _FEATURES_LISTED:
        listed.append(f"the rest in {count(len(unseen) - _FEATURES_LISTED, 'other column')}")
    cells = count(unseen.total(), "cell")
    return f"{cells} had a category unseen in training, read as missing: {', '.join(listed)}"
