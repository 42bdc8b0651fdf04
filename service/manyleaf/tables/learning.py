"""A training table as a Schema and Examples."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pydantic import ValidationError

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.features import learn_features
from manyleaf.tables.findings import find_all
from manyleaf.tables.limits import Limits, check_has_rows
from manyleaf.tables.options import DataOptions
from manyleaf.tables.roles import Roles
from manyleaf.tables.row_facts import check_divisible, sorting_date, with_row_facts
from manyleaf.tables.schema import Feature, Schema, Spelling
from manyleaf.tables.table import Table
from manyleaf.tables.targets import Goal, LearnedTargets, learn_targets


def training_conventions(options: DataOptions, usual: Spelling | None = None) -> Conventions:
    """`usual` is an earlier table's spelling, which settles what this one leaves ambiguous."""
    own = {"missing": (), "default_missing": options.default_missing}
    return Conventions(options, (usual or Spelling()).model_copy(update=own))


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

    found, matrix, unusable = learn_features(
        table,
        roles.features,
        roles.kinds,
        conventions,
        limits,
        keep_all=options.features is not None,
    )
    features = list(found.values())
    targets = [Column(name, table.read(p), conventions) for p, name in roles.targets.items()]
    # Among text formats only ARFF declares categories, and its classes are often 1, 2, 3.
    nominal = conventions.origin == "text" and all(p in table.categorical for p in roles.targets)
    goal: Goal = options.task or ("classification" if nominal else None)
    learned = learned or learn_targets(targets, goal, limits)
    values, known = learned.answers
    names = [target.name for target in learned.targets]
    examples = Examples(matrix, values, known=known)
    examples = with_row_facts(examples, table, names, options, conventions)
    time_column = None if roles.times is None else table.names[roles.times]
    group_column = None if roles.groups is None else table.names[roles.groups]
    check_divisible(examples.times, time_column, "time")
    check_divisible(examples.groups, group_column, "group")
    by_default = options.time_column is None and group_column is None
    if by_default and (sorter := sorting_date(table, found, matrix, conventions)):
        time_column, times = sorter
        examples = replace(examples, times=times)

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
        group_column=group_column,
        task_inferred=bool(targets) and options.task is None,
    )
    return schema, replace(examples, notes=notes)
