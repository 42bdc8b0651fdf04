"""Files of any format, for training, validation, prediction and a first look."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from manyleaf.tables.columns import Column
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.description import Preview
from manyleaf.tables.examples import Batch, Examples
from manyleaf.tables.learning import examples_from_table, training_conventions
from manyleaf.tables.limits import DEFAULT_LIMITS, Limits, check_has_rows
from manyleaf.tables.matrix import matrix_from_table
from manyleaf.tables.messages import rows_after
from manyleaf.tables.names import check_names, feature_positions, find, positions_of
from manyleaf.tables.options import DataOptions, ReadOptions
from manyleaf.tables.previews import describe
from manyleaf.tables.roles import Roles, assign_roles
from manyleaf.tables.row_facts import fact_positions, with_row_facts
from manyleaf.tables.schema import Schema, Spelling
from manyleaf.tables.sources.formats import open_source
from manyleaf.tables.sources.source import Request, Source
from manyleaf.tables.sources.streams import File
from manyleaf.tables.sources.text_stream import WESTERN
from manyleaf.tables.targets import encode_targets

_NO_OPTIONS = DataOptions()


def read_examples(
    file: File,
    targets: Sequence[str],
    options: DataOptions = _NO_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    usual: Spelling | None = None,
) -> tuple[Schema, Examples]:
    source, roles = _open_for_training(file, targets, options, limits, usual)
    as_text = {position for position, kind in roles.kinds.items() if kind == "category"}
    if roles.groups is not None:
        as_text.add(roles.groups)
    if options.task in ("multiclass", "multilabel"):
        as_text.update(roles.targets)
    table = source.whole(roles.used, as_text, roles.features)
    conventions = source.request.conventions
    # Like one that was given, a code page that stood out is remembered for shorter files.
    if (code_page := _detected_code_page(source)) not in (None, WESTERN):
        conventions.encoding = code_page
    findings = _findings(source)
    read = examples_from_table(table, roles, options, conventions, limits, findings=findings)
    source.release()
    return read


def check_columns(
    file: File,
    targets: Sequence[str],
    options: DataOptions = _NO_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    usual: Spelling | None = None,
) -> None:
    """Refuses what the column names alone rule out, reading no more than it takes to find them."""
    _open_for_training(file, targets, options, limits, usual)


def read_validation(
    file: File, schema: Schema, options: DataOptions = _NO_OPTIONS, limits: Limits = DEFAULT_LIMITS
) -> Examples:
    """Rows to score a model on. The columns of weights, times and groups may be absent."""
    source = _open_for_model(file, schema, options, limits, schema.target_names)
    with source.explaining_names():
        check_names(source.names)
        features = feature_positions(source.names, schema, named=source.named)
        targets = positions_of(schema.target_names, source.names)
    facts = fact_positions(source.names, options)
    as_text = _text_features(schema, features)
    as_text.update(position for name, position in facts.items() if name == options.group_column)
    if schema.task != "regression":
        as_text.update(targets)
    table = source.whole(sorted({*features, *targets, *facts.values()}), as_text)
    check_has_rows(table.rows, "score")
    conventions = source.request.conventions
    matrix = matrix_from_table(table, features, schema, conventions)
    columns = [Column(table.names[p], table.read(p), conventions) for p in targets]
    answers = encode_targets(columns, schema)
    examples = Examples(matrix, answers.values, known=answers.known)
    return with_row_facts(examples, table, schema.target_names, options, conventions)


def has_targets(
    file: File, schema: Schema, options: ReadOptions = _NO_OPTIONS, limits: Limits = DEFAULT_LIMITS
) -> bool:
    names = _open_for_model(file, schema, options, limits, schema.target_names).names
    width = schema.spelling.unnamed_columns
    return None not in find(schema.target_names, names) and width in (None, len(names))


def read_batches(
    file: File,
    schema: Schema,
    options: ReadOptions = _NO_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    keep: Sequence[str] = (),
) -> Iterator[Batch]:
    """A model's inputs, in one batch or more. Only workbooks and plain JSON are held whole."""
    source = _open_for_model(file, schema, options, limits, keep, predicting=True)
    with source.explaining_names():
        check_names(source.names)
        features = feature_positions(source.names, schema, named=source.named)
        check_names(keep)
        kept = positions_of(keep, source.names)
    as_text = _text_features(schema, features) | set(kept)
    earlier = 0
    for table in source.batches(sorted({*features, *kept}), as_text):
        unseen: dict[str, int] = {}
        with rows_after(earlier):
            matrix = matrix_from_table(table, features, schema, source.request.conventions, unseen)
            columns = {source.names[p]: source.as_written(table.read(p)) for p in kept}
        yield Batch(matrix, unseen, pl.DataFrame(columns) if keep else None, _findings(source))
        earlier += table.rows


def read_matrix(
    file: File,
    schema: Schema,
    options: ReadOptions = _NO_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    keep: Sequence[str] = (),
) -> Batch:
    """All of a file's rows as one batch."""
    batches = list(read_batches(file, schema, options, limits, keep))
    if len(batches) == 1:
        return batches[0]
    names = dict.fromkeys(name for batch in batches for name in batch.unseen)
    unseen = {name: sum(batch.unseen.get(name, 0) for batch in batches) for name in names}
    kept = [batch.kept for batch in batches if batch.kept is not None]
    matrix = np.concatenate([batch.matrix for batch in batches])
    return Batch(matrix, unseen, pl.concat(kept) if kept else None, batches[-1].findings)


def preview(
    file: File, options: ReadOptions = _NO_OPTIONS, limits: Limits = DEFAULT_LIMITS
) -> Preview:
    """How training would read a file, judged by its first batch."""
    return describe(open_source(file, Request(options, limits, Conventions(options, Spelling()))))


def _open_for_training(
    file: File, targets: Sequence[str], options: DataOptions, limits: Limits, usual: Spelling | None
) -> tuple[Source, Roles]:
    wanted = [*targets, *(options.features or ()), *options.ignore]
    source = open_source(
        file, Request(options, limits, training_conventions(options, usual), wanted)
    )
    with source.explaining_names():
        return source, assign_roles(source.names, targets, options, named=source.named)


def _open_for_model(
    file: File,
    schema: Schema,
    options: ReadOptions,
    limits: Limits,
    others: Sequence[str],
    *,
    predicting: bool = False,
) -> Source:
    conventions = Conventions(options, schema.spelling, for_model=True)
    wanted = [*schema.feature_names, *others]
    return open_source(file, Request(options, limits, conventions, wanted, schema, predicting))


def _detected_code_page(source: Source) -> str | None:
    encoding = source.dialect.encoding or "utf-8"
    return None if source.request.options.encoding or encoding.startswith("utf") else encoding


def _findings(source: Source) -> tuple[str, ...]:
    if (code_page := _detected_code_page(source)) is None:
        return tuple(source.findings)
    return *source.findings, f"the file was read as {code_page}; if that is wrong, set encoding"


def _text_features(schema: Schema, positions: Sequence[int]) -> set[int]:
    return {
        p for p, kind in zip(positions, schema.feature_kinds, strict=True) if kind == "category"
    }
