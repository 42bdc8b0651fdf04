"""What predict and explain share: a table comes in, and a table and some notes go out."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from manyleaf.cli.flags import names
from manyleaf.cli.paths import check_destination, rereadable, tidy_on_termination
from manyleaf.errors import InputError
from manyleaf.tables.messages import count, printable, show
from manyleaf.tables.output.destination import replacing
from manyleaf.tables.output.formats import SUFFIXES, FileFormat

_FEATURES_LISTED = 8

Destination = Annotated[
    Path | None,
    typer.Option(help="Where to write, in the format that its suffix names.", metavar="FILE"),
]
Kept = Annotated[
    list[str] | None,
    typer.Option(help="Input columns, such as an id, to carry through.", metavar="A,B"),
]


def kept_names(keep: list[str] | None) -> list[str]:
    return list(dict.fromkeys(names(keep or [])))


def format_of(out: Path | None) -> FileFormat:
    if out is None or not out.suffix:
        return "csv"
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {out}: cannot write {out.suffix}; use {', '.join(SUFFIXES)}")
    return SUFFIXES[out.suffix.lower()]


@contextmanager
def answering(source: str, file: Path, out: Path | None) -> Iterator[tuple[Path, BinaryIO]]:
    """The table to read, and the stream to write. `out` is written whole or left as it was."""
    if out is not None:
        check_destination(out, Path(source), file)
    with (
        tidy_on_termination(),
        rereadable(file) as path,
        nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream,
    ):
        yield path, stream
        stream.flush()


def print_notes(findings: Sequence[str], unseen: Mapping[str, int]) -> None:
    for note in [*findings, _unseen_note(Counter(unseen))] if unseen else findings:
        print(printable(f"note: {note}"), file=sys.stderr)


def _unseen_note(unseen: Counter[str]) -> str:
    listed = [f"{n:,} in {show(name)}" for name, n in unseen.most_common(_FEATURES_LISTED)]
    if len(unseen) > _FEATURES_LISTED:
        listed.append(f"the rest in {count(len(unseen) - _FEATURES_LISTED, 'other column')}")
    cells = count(unseen.total(), "cell")
    return f"{cells} had a category unseen in training, read as missing: {', '.join(listed)}"
