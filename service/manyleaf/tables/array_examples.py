"""A Python caller's X, Y, weights and groups as Examples to train or validate on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables import sparse
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.columns import Column
from manyleaf.tables.containers import (
    as_floats,
    check_two_dimensions,
    is_numeric,
    one_per_row,
    table_from_array,
    table_or_array,
)
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.findings import find_all, missing_targets
from manyleaf.tables.learning import examples_from_table, make_schema, training_conventions
from manyleaf.tables.limits import (
    DEFAULT_LIMITS,
    Limits,
    check_feature_count,
    check_has_rows,
    check_target_count,
)
from manyleaf.tables.names import check_width, find, positions_of
from manyleaf.tables.numerals import has_long_numbers
from manyleaf.tables.options import DataOptions
from manyleaf.tables.roles import roles_among
from manyleaf.tables.row_facts import read_groups, read_weights, with_row_facts
from manyleaf.tables.schema import (
    Feature,
    FeatureKind,
    Schema,
    Spelling,
    Target,
    default_names,
    default_target_names,
)
from manyleaf.tables.table import Table
from manyleaf.tables.targets import Answers, Goal, LearnedTargets, encode_targets, learn_targets

_NO_OPTIONS = DataOptions()
_ROW_FACTS = ("time_column", "group_column", "weight_column", "cell_weight_columns")
# The options that make a matrix of numbers go column by column.
_BY_COLUMN = ("missing", "features", "ignore", "kinds", *_ROW_FACTS)


def examples_from_arrays(
    X: Any,
    Y: Any,
    weights: Any = None,
    *,
    classify: bool,
    schema: Schema | None = None,
    options: DataOptions | None = None,
    groups: Any = None,
    limits: Limits = DEFAULT_LIMITS,
    from_file: bool = False,
) -> tuple[Schema, Examples]:
    """Training rows and their Schema. With a schema given, validation rows encoded by it.

    The options name columns of X.
    """
    options = options or _NO_OPTIONS
    # A Python caller has None for a gap, so a class called "?" or "NA" is meant.
    markers = options.default_missing if from_file else not classify
    if weights is not None and options.weight_column:
        raise InputError("give sample_weight or weight_column, not both")
    if groups is not None and (options.group_column or options.time_column):
        raise InputError("give only one of groups, group_column and time_column")
    if schema is None:
        if groups is not None:
            options = options.model_copy(update={"time_column": ""})
        schema, examples = _learn(X, Y, classify, options, limits, markers)
    else:
        examples = _validation(feature_matrix(X, schema), Y, schema, markers)
        if any(getattr(options, name) for name in _ROW_FACTS) and (table := _with_names(X, schema)):
            conventions = Conventions(None, schema.spelling)
            examples = with_row_facts(examples, table, schema.target_names, options, conventions)
    rows = len(examples.targets)
    if weights is not None:
        examples = _weighted(examples, weights, schema)
    if groups is not None:
        examples = replace(examples, groups=read_groups(_per_row(groups, "groups", rows)[0]))
    return schema, examples


def targets_to_score(Y: Any, weights: Any, schema: Schema, rows: int) -> Examples:
    """Examples with no features. They may have a class that training never saw."""
    markers = schema.task == "regression"
    examples = _validation(np.empty((rows, 0)), Y, schema, markers, allows_unseen=True)
    return examples if weights is None else _weighted(examples, weights, schema)


def _learn(
    X: Any, Y: Any, classify: bool, options: DataOptions, limits: Limits, markers: bool
) -> tuple[Schema, Examples]:
    by_column = [name for name in _BY_COLUMN if getattr(options, name)]
    is_sparse = sparse.is_sparse(X)
    if is_sparse and by_column:
        raise InputError(f"{by_column[0]} does not apply to a sparse X; leave it out")
    source = sparse.canonical(X) if is_sparse else table_or_array(X, "X")
    rows = source.rows if isinstance(source, Table) else source.shape[0]
    check_has_rows(rows)
    if not isinstance(source, Table):
        check_two_dimensions(source)
        check_feature_count(source.shape[1])
    learned = _learn_targets(one_per_row(Y, "Y", rows), classify, options, limits, markers)
    if isinstance(source, Table) or by_column or not _is_plain(source):
        table = source if isinstance(source, Table) else table_from_array(source)
        roles = roles_among(table.names, (), options, named=table.named)
        conventions = training_conventions(options)
        # The caller holds these rows already.
        roomy = limits.for_streaming()
        return examples_from_table(table, roles, options, conventions, roomy, learned=learned)
    kind: FeatureKind = "boolean" if source.dtype == bool else "number"
    features = [Feature(name=name, kind=kind) for name in default_names(source.shape[1])]
    schema = make_schema(features, learned, Spelling(default_missing=options.default_missing))
    matrix, answers = as_floats(source), learned.answers
    findings = missing_targets(schema, answers) if is_sparse else find_all(schema, matrix, answers)
    notes = DataNotes(findings=tuple(findings))
    return schema, Examples(matrix, answers.values, known=answers.known, notes=notes)


def _learn_targets(
    source: NDArray[Any] | Table,
    classify: bool,
    options: DataOptions,
    limits: Limits,
    markers: bool,
) -> LearnedTargets:
    width = source.shape[1] if isinstance(source, np.ndarray) else len(source.names)
    check_target_count(width)
    names = default_target_names(width)
    if isinstance(source, np.ndarray):
        limits.check("max_outputs", width, "the targets have")
        # The two common cases need no pass over each column, and floats need no copy.
        if not classify and not options.missing and _is_finite(source):
            targets = tuple(Target(name=name) for name in names)
            return LearnedTargets("regression", targets, Answers(as_floats(source), None))
        if classify and width > 1 and not options.missing and _is_zero_one(source):
            classes = tuple(np.array([0, 1], source.dtype).tolist())
            targets = tuple(Target(name=name, classes=classes) for name in names)
            answers = Answers(source.astype(np.uint8, copy=False), None)
            return LearnedTargets("multilabel", targets, answers)
        source = table_from_array(source, names)
    if source.named:
        names = [own or name for own, name in zip(source.names, names, strict=True)]
    columns = _target_columns(source, range(width), names, options.missing, markers)
    goal: Goal = "classification" if classify else "regression"
    return learn_targets(columns, options.task or goal, limits)


def _validation(
    matrix: NDArray[Any], Y: Any, schema: Schema, markers: bool, *, allows_unseen: bool = False
) -> Examples:
    check_has_rows(rows := matrix.shape[0], "score")
    source, wanted = one_per_row(Y, "Y", rows), schema.target_names
    regress, missing = schema.task == "regression", schema.spelling.missing
    if isinstance(source, np.ndarray):
        check_width(source.shape[1], wanted, "target")
        if regress and not missing and _is_finite(source):
            return Examples(matrix, as_floats(source))
        source = table_from_array(source, wanted)
    positions = _target_positions(source, wanted)
    columns = _target_columns(source, positions, wanted, missing, markers)
    answers = encode_targets(columns, schema, allows_unseen=allows_unseen)
    return Examples(matrix, answers.values, known=answers.known)


def _target_positions(table: Table, targets: Sequence[str]) -> Sequence[int]:
    """By name, or by position if the table has none of the names."""
    width, names = len(targets), set(table.names)
    # pandas's labels 0, 1, ... follow their columns, as names do.
    if list(targets) == default_target_names(width) and names == set(default_names(width)):
        targets = default_names(width)
    if names == set(targets) or (table.named and set(find(targets, table.names)) != {None}):
        return positions_of(targets, table.names)
    check_width(len(table.names), targets, "target")
    return range(width)


def _target_columns(
    table: Table,
    positions: Sequence[int],
    names: Sequence[str],
    missing: Sequence[str],
    markers: bool,
) -> list[Column]:
    """With `markers`, NA and its like are missing."""
    conventions = Conventions(None, Spelling(missing=tuple(missing), default_missing=markers))
    pairs = zip(positions, names, strict=True)
    return [Column(name, table.read(position), conventions) for position, name in pairs]


def _is_plain(block: Any) -> bool:
    """Whether every column is a number, and none may be an id that a float would round."""
    is_whole = isinstance(block, np.ndarray) and block.dtype.kind in "iu"
    return is_numeric(block) and not (is_whole and has_long_numbers(block))


def _is_finite(block: NDArray[Any]) -> bool:
    # NaN spreads to the extremes, so this needs no temporary array.
    return is_numeric(block) and bool(np.isfinite([block.min(), block.max()]).all())


def _is_zero_one(block: NDArray[Any]) -> bool:
    return is_numeric(block) and bool((block == (block != 0)).all())


def _with_names(X: Any, schema: Schema) -> Table | None:
    """X under the names of training, which an array has only if it has all the same columns."""
    source = None if sparse.is_sparse(X) else table_or_array(X, "X")
    table = table_from_array(source) if isinstance(source, np.ndarray) else source
    width = schema.spelling.unnamed_columns or len(schema.features)
    return table if table and (table.named or len(table.names) == width) else None


def _weighted(examples: Examples, weights: Any, schema: Schema) -> Examples:
    columns = _per_row(weights, "sample_weight", len(examples.targets), schema.target_names)
    if len(columns) == 1:
        return replace(examples, weights=read_weights(columns[0]))
    if examples.cell_weights is not None:
        raise InputError("give a 2-D sample_weight or cell_weight_columns, not both")
    return replace(examples, cell_weights=np.column_stack(list(map(read_weights, columns))))


def _per_row(data: Any, role: str, rows: int, targets: Sequence[str] = ()) -> list[Column]:
    """One column, or else one for each of the targets."""
    source = one_per_row(data, role, rows)
    if isinstance(source, np.ndarray):
        source = table_from_array(source, [role] * source.shape[1])
    positions: Sequence[int] = range(width := len(source.names))
    if width not in (1, len(targets) or 1):
        others = ", or one per row and target" if len(targets) > 1 else ""
        raise InputError(f"{role} has {width} columns; give one value per row{others}")
    if width > 1:
        positions = _target_positions(source, targets)
    return [Column(role, source.read(p), Conventions(None, Spelling())) for p in positions]
