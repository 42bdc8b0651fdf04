"""The matrix's tables: one generated problem, with features of each kind."""

import gzip
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import ndtr

from benchmarks.data import Array, Generated
from benchmarks.matrix_baseline import Encoder, written

FEATURES, OUTPUTS = 23, 6
FORMATS = ("csv", "csv.gz", "parquet", "arrow", "json", "jsonl", "xlsx", "npy")
_MISSING_SHARE = 0.2
_CATEGORY_COUNTS = (3, 12, 50, 200, 1500)
_DATE_COLUMNS, _DAYS = 2, 3000
_SPARSE_COLUMNS = 2000


@dataclass(frozen=True)
class Sample:
    kind: str
    frame: pl.DataFrame
    Y: Array

    def __getitem__(self, rows: slice) -> Sample:
        return Sample(self.kind, self.frame[rows], self.Y[rows])

    def in_python(self) -> Any:
        """What a caller would hold."""
        if self.kind in ("numbers", "missing"):
            return self.frame.to_numpy(order="c")
        if self.kind == "sparse":
            return _spread(self.frame.to_numpy())
        if self.kind == "polars":
            return self.frame
        return self.frame.to_pandas()

    def kinds(self) -> dict[str, Any]:
        return {
            name: kind.categories.to_list()
            if isinstance(kind, pl.Enum)
            else ("date" if kind == pl.Date else "number")
            for name, kind in self.frame.schema.items()
        }

    def for_peers(self) -> Any:
        """They take categories, but no dates."""
        return Encoder(self.kinds())(self.frame) if self.kind == "dates" else self.in_python()


def generate(kind: str, rows: int, seed: int) -> Sample:
    missing_share = _MISSING_SHARE if kind == "missing" else 0
    problem = Generated(rows, FEATURES, OUTPUTS, seed, missing_share).load()
    names = [f"column_{number}" for number in range(1, FEATURES + 1)]
    frame = pl.DataFrame(problem.X, names, orient="row").fill_nan(None)
    random, shares = np.random.default_rng(seed), ndtr(problem.X.astype(float))
    if kind == "categories":
        for index, count in enumerate(_CATEGORY_COUNTS):
            labels = random.permutation([f"kind {number}" for number in range(count)])
            chosen = labels[(shares[:, index] * count).astype(int)]
            frame = frame.with_columns(pl.Series(names[index], chosen, pl.Enum(sorted(labels))))
    if kind == "dates":
        for index in range(_DATE_COLUMNS):
            days = np.datetime64("2015-01-01") + (shares[:, index] * _DAYS).astype(int)
            frame = frame.with_columns(pl.Series(names[index], days))
    return Sample(kind, frame, problem.Y)


def _spread(X: Array) -> Any:
    """Each feature falls, by its value, into one of its own columns."""
    width = _SPARSE_COLUMNS // FEATURES
    columns = (ndtr(X.astype(float)) * width).astype(np.int32) + width * np.arange(FEATURES)
    starts = np.arange(0, X.size + 1, FEATURES)
    return sparse.csr_matrix((X.ravel(), columns.ravel(), starts), (len(X), _SPARSE_COLUMNS))


def file_of(frame: pl.DataFrame, format_: str) -> bytes:
    if format_ == "csv.gz":
        return gzip.compress(written(frame, "csv"), 1)
    return written(frame.to_numpy(order="c") if format_ == "npy" else frame, format_)
