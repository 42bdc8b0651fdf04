"""A first look at a file, by the rules of training."""

from contextlib import closing

import numpy as np

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column
from manyleaf.tables.description import ColumnPreview, Preview
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.features import NO_NAME, learn_feature
from manyleaf.tables.names import check_names
from manyleaf.tables.sources.source import Source
from manyleaf.tables.table import Table

_VALUES_SHOWN = 5
_LONGEST_VALUE = 100


def describe(source: Source) -> Preview:
    findings = source.findings
    with closing(source.batches(range(len(source.names)), ())) as batches:
        table = next(batches)
        rows = source.rows or (table.rows if next(batches, None) is None else None)
    try:
        with source.explaining_names():
            check_names(source.names)
            source.check_header()
    except InputError as error:
        findings.append(str(error))
    conventions = source.request.conventions
    columns = conventions.each(len(table.names), lambda p: _column(source, table, p))
    shown = {"decimal": conventions.decimal.usual(), "day_first": conventions.day_first.usual()}
    return Preview(
        format=source.format,
        dialect=source.dialect.model_copy(update=shown),
        rows=rows,
        rows_read=table.rows,
        columns=columns,
        findings=findings,
    )


def _column(source: Source, table: Table, position: int) -> ColumnPreview:
    name = table.names[position]
    found = ColumnPreview(name=name, kind=None, missing=None, values=[])
    try:
        column = Column(name, table.read(position), source.request.conventions)
        if column.storage != "nested":
            words = dict.fromkeys(map(word_of, column.series.drop_nulls().head(200)))
            found.values = [word[:_LONGEST_VALUE] for word in words if word][:_VALUES_SHOWN]
        if not name or not table.rows:
            found.left_out = "it is empty" if name else NO_NAME
            return found
        limits, categorical = source.request.limits, position in table.categorical
        learned = learn_feature(column, None, limits, keep=False, categorical=categorical)
    except InputError as error:
        found.problem = str(error)
        return found
    if isinstance(learned, str):
        found.left_out = learned
    else:
        found.kind, found.missing = learned.feature.kind, int(np.isnan(learned.values).sum())
    return found
