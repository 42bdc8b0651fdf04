"""A Schema for a table in partitions, learned from each column's distinct values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manyleaf.core.columns import MAX_SET_CATEGORIES
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.columns import Column
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.examples import DataNotes
from manyleaf.tables.frames import table_from_frame
from manyleaf.tables.limits import MAX_CLASSES
from manyleaf.tables.messages import PlacedError, error_at
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema, Spelling
from manyleaf.tables.sparse import is_sparse
from manyleaf.tables.targets import infer_goal
from manyleaf.training.cluster.refusals import refusal

# Enough to see that a column is a measurement, and not a few categories.
_FIRST_ROWS = 1024
# Room for the spellings of a missing value.
_MOST_WORDS = MAX_SET_CATEGORIES + 32

# X, y and the weights or None, as arrays or pandas objects.
type Partition = tuple[Any, Any, Any]


class Digest(NamedTuple):
    rows: int
    features: list[Any]
    targets: list[Any]


def digest(partition: Partition) -> Digest:
    if any(map(is_sparse, partition)):
        raise refusal("sparse chunks", "make them dense")
    X, y = (pd.DataFrame(own, copy=False) for own in partition[:2])
    return Digest(
        len(X),
        [_distinct(column, _MOST_WORDS) for _, column in X.items()],
        [_distinct(column, MAX_CLASSES + 1) for _, column in y.items()],
    )


def _distinct(column: Any, most: int) -> Any:
    if column.dtype.kind == "f":
        first = np.unique(column.iloc[:_FIRST_ROWS].to_numpy(na_value=np.nan))
        if len(first) > _MOST_WORDS and (first > np.floor(first)).any():
            return pd.Series(first[:_MOST_WORDS], name=column.name)
    distinct = column.drop_duplicates()
    distinct = distinct.iloc[:: max(len(distinct) // most, 1)]
    # Shuffled by value, so that the columns do not line up into rows.
    return distinct.iloc[pd.util.hash_pandas_object(distinct, index=False).to_numpy().argsort()]


def learn_schema(
    digests: Sequence[Digest], options: DataOptions, classify: bool | None, from_file: bool
) -> tuple[Schema, DataNotes]:
    """With `classify` None, the options or else the targets settle the task."""
    try:
        return _learned(digests, options, classify, from_file)
    except PlacedError as error:
        # Its row would be the digest's.
        raise error_at(None, error.column, error.problem) from None


def _learned(
    digests: Sequence[Digest], options: DataOptions, classify: bool | None, from_file: bool
) -> tuple[Schema, DataNotes]:
    columns = [
        _united([own.features for own in digests]),
        _united([own.targets for own in digests]),
    ]
    # With each value twice, no column passes for an identifier.
    rows = np.arange(2 * max(len(own) for side in columns for own in side))
    X, Y = (
        pd.concat([own.iloc[rows % len(own)].reset_index(drop=True) for own in side], axis=1)
        for side in columns
    )
    is_inferred = classify is None and options.task is None
    if classify is None:
        classify = (options.task or _inferred_task(Y, options)) != "regression"
    unordered = options.model_copy(update={"time_column": ""})
    schema, examples = examples_from_arrays(
        X, Y, classify=classify, options=unordered, from_file=from_file
    )
    return schema, DataNotes(left_out=examples.notes.left_out, task_inferred=is_inferred)


def _inferred_task(Y: Any, options: DataOptions) -> str:
    table, conventions = table_from_frame(Y), Conventions(options, Spelling())
    assert table is not None
    targets = [Column(name, table.read(at), conventions) for at, name in enumerate(table.names)]
    return infer_goal(targets)


def _united(partitions: Sequence[Sequence[Any]]) -> list[Any]:
    def united(parts: Sequence[Any]) -> Any:
        column = pd.concat(parts).drop_duplicates()
        is_category = isinstance(parts[0].dtype, pd.CategoricalDtype)
        return column.astype("category") if is_category else column

    return list(map(united, zip(*partitions, strict=True)))
