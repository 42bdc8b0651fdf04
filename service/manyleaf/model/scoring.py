"""A file of any length through a model into another file, in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
from numpy.typing import NDArray

from manyleaf.model.model import Model
from manyleaf.tables.examples import Batch
from manyleaf.tables.files import read_batches
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.output.formats import FileFormat
from manyleaf.tables.output.frame import Layout
from manyleaf.tables.output.npy import write_npy
from manyleaf.tables.output.writers import write_table

# Predictions are made in slices of about this many numbers, however many outputs there are.
_VALUES_PER_SLICE = 1 << 21


@dataclass
class Scored:
    rows: int = 0
    # By feature, the cells with a category that training never saw.
    unseen: Counter[str] = field(default_factory=Counter)
    findings: tuple[str, ...] = ()


def score_file(
    model: Model,
    path: Path,
    options: ReadOptions,
    limits: Limits,
    stream: BinaryIO,
    format_: FileFormat,
    *,
    keep: Sequence[str] = (),
    coverage: float | None = None,
    n_jobs: int | None = None,
    on_batch: Callable[[Scored], None] = lambda _: None,
) -> Scored:
    predictor, scored = model if coverage is None else model.intervals(coverage), Scored()
    outputs = len(predictor.schema.outputs)
    step = _VALUES_PER_SLICE // outputs

    def slices(batches: Iterator[Batch]) -> Iterator[tuple[NDArray[Any], pl.DataFrame | None]]:
        for matrix, unseen, kept, scored.findings in batches:
            for start in range(0, max(len(matrix), 1), step):
                rows = slice(start, start + step)
                own = None if kept is None else kept[rows]
                yield predictor.predict_encoded(matrix[rows], n_jobs), own
            scored.rows += len(matrix)
            scored.unseen.update(unseen)
            on_batch(scored)

    with ThreadPoolExecutor(1) as reader:
        found = slices(_read_ahead(reader, read_batches(path, model.schema, options, limits, keep)))
        if format_ == "npy":
            write_npy((predictions for predictions, _ in found), outputs, stream)
        else:
            layout = Layout(predictor.schema)
            write_table((layout.frame(*pair) for pair in found), format_, stream)
    return scored


def _read_ahead(reader: Executor, batches: Iterator[Batch]) -> Iterator[Batch]:
    """The next batch is read while this one is predicted and written."""
    coming = reader.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = reader.submit(next, batches, None)
        yield batch
