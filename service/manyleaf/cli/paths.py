"""The files that commands read and write."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from manyleaf.errors import InputError

TableFile = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV or aligned text, a workbook, Parquet, Arrow, JSON, JSON Lines, ARFF "
        "or .npy, compressed or not; "
        "or - for standard input.",
        metavar="FILE",
    ),
]


@contextmanager
def rereadable(file: Path) -> Iterator[Path]:
    """Readers look at a file more than once, so a pipe is first copied to a temporary one."""
    standard = str(file) == "-"
    if not (standard or file.is_fifo() or file.is_char_device()):
        yield file
        return
    with ExitStack() as stack:
        source = sys.stdin.buffer if standard else stack.enter_context(file.open("rb"))
        copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="manyleaf-"))
        shutil.copyfileobj(source, copy, 1 << 20)
        copy.flush()
        yield Path(copy.name)


@contextmanager
def tidy_on_termination() -> Iterator[None]:
    """Makes SIGTERM unwind as Ctrl-C does, so that no temporary file stays behind."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def check_destination(out: Path, *inputs: Path) -> None:
    """Finds before the work what would otherwise fail, or destroy a file, after it."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; give a file name")
    if out.is_file() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"--out {out} is also an input; choose another name")
    if not (out.exists() or (out.parent.is_dir() and os.access(out.parent, os.W_OK))):
        raise InputError(f"cannot write --out {out}: {out.parent} is not a writable folder")
