"""What a row has besides features and targets: its weight, its time and its group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.examples import Examples
from manyleaf.tables.features import read_as
from manyleaf.tables.matrix import Matrix
from manyleaf.tables.messages import error_at, show, show_some
from manyleaf.tables.names import find
from manyleaf.tables.options import DataOptions, KindOption
from manyleaf.tables.schema import Feature
from manyleaf.tables.table import Table

_WEIGHT_REMEDY = "a weight is a finite number, zero or more"


def fact_positions(names: Sequence[str], options: DataOptions) -> dict[str, int]:
    """Where a table has the columns that the options name for weights, times and groups."""
    named = options.weight_column, options.time_column, options.group_column
    wanted = list(dict.fromkeys(filter(None, (*named, *options.cell_weight_columns.values()))))
    found = zip(wanted, find(wanted, names), strict=True)
    return {name: position for name, position in found if position is not None}


def with_row_facts(
    examples: Examples,
    table: Table,
    targets: Sequence[str],
    options: DataOptions,
    conventions: Conventions,
) -> Examples:
    """Adds what the options name. A validation table may go without any of those columns."""
    columns = {
        name: Column(table.names[position], table.read(position), conventions)
        for name, position in fact_positions(table.names, options).items()
    }
    if (name := options.weight_column) in columns:
        examples = replace(examples, weights=read_weights(columns[name]))
    if (name := options.time_column) in columns:
        position = find([name], list(options.kinds))[0]
        given = None if position is None else list(options.kinds.values())[position]
        examples = replace(examples, times=read_times(columns[name], given))
    if (name := options.group_column) in columns:
        examples = replace(examples, groups=read_groups(columns[name]))
    if present := {i: n for i, n in weighted_targets(options, targets).items() if n in columns}:
        cell_weights = np.ones((table.rows, len(targets)), order="F")
        for index, column in present.items():
            cell_weights[:, index] = read_weights(columns[column])
        examples = replace(examples, cell_weights=cell_weights)
    return examples


def weighted_targets(options: DataOptions, targets: Sequence[str]) -> dict[int, str]:
    """The name of each weighted target's column of weights, by the target's index."""
    found = {}
    pairs = options.cell_weight_columns
    for index, (target, column) in zip(find(list(pairs), targets), pairs.items(), strict=True):
        if index is None:
            problem = f"{show(target)} is not a target; use {show_some(targets)}"
            raise InputError(f"cell_weight_columns: {problem}")
        found[index] = column
    return found


def check_divisible(values: NDArray[Any] | None, name: str | None, what: str) -> None:
    if values is not None and values.min() == values.max():
        raise error_at(None, name, f"every row has the same {what}, so none can be held out")


def read_weights(column: Column) -> NDArray[np.float64]:
    weights = np.asarray(column.amounts(), np.float64)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        index = int(valid.argmin())
        found = "missing" if np.isnan(weights[index]) else show(column.cells[index])
        raise error_at(index, column.name, f"the weight is {found}; {_WEIGHT_REMEDY}")
    if not weights.any():
        raise error_at(None, column.name, "every weight is zero; give some row a positive weight")
    return weights


def read_times(column: Column, given: KindOption | None) -> NDArray[np.float64]:
    values = read_as(column, None if given == "category" else given)[1]
    times = np.asarray(column.read("date") if values is None else values, np.float64)
    if not (finite := np.isfinite(times)).all():
        problem = "the time is missing or infinite; every row needs one in the time column"
        raise error_at(int(finite.argmin()), column.name, problem)
    return times


def sorting_date(
    table: Table, features: Mapping[int, Feature], matrix: Matrix, conventions: Conventions
) -> tuple[str, NDArray[np.float64]] | None:
    """The name and instants of the only date feature, if the rows are sorted by it either way.

    `features` are by their positions in the table, and in the matrix's order.
    """
    dates = [(index, p) for index, p in enumerate(features) if features[p].kind == "date"]
    if len(dates) != 1:
        return None
    ((index, position),) = dates
    feature, times = features[position], matrix[:, index].astype(np.float64)
    # A local clock goes back an hour in autumn.
    if not _is_sorted(times) and (feature.time_zones or conventions.time_zones is not None):
        column = Column(feature.name, table.read(position), conventions)
        times = times if column.storage == "number" else column.read("date")
    return (feature.name, times) if _is_sorted(times) else None


def _is_sorted(times: NDArray[np.float64]) -> bool:
    steps = np.diff(times)
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def read_groups(column: Column) -> NDArray[np.int64]:
    """Codes that depend on neither row order nor format. A row with no group is alone in one."""
    distinct, places = column.values()
    words = list(map(word_of, distinct))
    named = sorted(column.conventions.categories_among(set(words)))
    codes = dict(zip(named, range(len(named)), strict=True))
    groups: NDArray[np.int64] = np.array([codes.get(word, -1) for word in words], np.int64)[places]
    alone = groups < 0
    groups[alone] = len(named) + np.arange(np.count_nonzero(alone))
    return groups
