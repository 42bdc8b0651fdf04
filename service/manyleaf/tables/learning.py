"""A training table as a Schema and Examples."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.features import learn_features
from manyleaf.tables.findings import find_all
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import DataOptions
from manyleaf.tables.roles import Roles, check_has_rows
from manyleaf.tables.row_facts import read_groups, read_times, read_weights, sorting_date
from manyleaf.tables.schema import Feature, Schema, Spelling
from manyleaf.tables.table import Table
from manyleaf.tables.targets import LearnedTargets, learn_targets


def training_conventions(options: DataOptions) -> Conventions:
    return Conventions(options, Spelling(default_missing=options.default_missing))


def make_schema(features: Sequence[Feature], learned: LearnedTargets, spelling: Spelling) -> Schema:
    try:
        return Schema(
            task=learned.task, features=tuple(features), targets=learned.targets, spelling=spelling
        )
    except ValidationError as error:
        reason = error.errors()[-1]["msg"].removeprefix("Value error, ")
        raise InputError(f"the targets cannot be used as they are: {reason}") from None


def examples_from_table(
    table: Table,
    roles: Roles,
    options: DataOptions,
    conventions: Conventions,
    limits: Limits,
    *,
    findings: Iterable[str] = (),
    learned: LearnedTargets | None = None,
) -> tuple[Schema, Examples]:
    """`learned` is for targets that lie outside the table, as a Python caller's do."""
    check_has_rows(table.rows)
    limits.check_shape(table.rows, len(table.names))

    def column(position: int, name: str | None = None) -> Column:
        return Column(name or table.names[position], table.read(position), conventions)

    found, matrix, unusable = learn_features(
        table,
        roles.features,
        roles.kinds,
        conventions,
        limits,
        keep_all=options.features is not None,
    )
    features = list(found.values())
    targets = [column(position, name) for position, name in roles.targets.items()]
    learned = learned or learn_targets(targets, options.task, limits)
    weights = None if roles.weights is None else read_weights(column(roles.weights))
    groups = None if roles.groups is None else read_groups(column(roles.groups))
    times: NDArray[np.float64] | None = None
    time_column = None
    if roles.times is not None:
        times = read_times(column(roles.times), roles.kinds.get(roles.times))
        time_column = table.names[roles.times]
    elif options.time_column is None and groups is None:
        index = sorting_date(features, matrix)
        if index is not None:
            times, time_column = matrix[:, index].astype(np.float64), features[index].name

    layout_differs = not table.named and len(features) != len(table.names)
    spelling = conventions.spelling(len(table.names) if layout_differs else None)
    schema = make_schema(features, learned, spelling)
    notes = DataNotes(
        left_out={
            table.names[position] or f"column_{position + 1}": reason
            for position, reason in sorted((roles.left_out | unusable).items())
        },
        findings=(*findings, *find_all(schema, matrix, learned.answers)),
        time_column=time_column,
        group_column=None if roles.groups is None else table.names[roles.groups],
        task_inferred=bool(targets) and options.task is None,
    )
    values, known = learned.answers
    return schema, Examples(matrix, values, weights, known, times, groups, notes)
