"""One table, and the ways that people save it."""

import datetime as dt
import io

import numpy as np
import polars as pl
import xlsxwriter
from numpy.testing import assert_array_equal

from manyleaf.tables.files import read_examples, read_matrix
from manyleaf.tables.options import DataOptions, ReadOptions

TARGETS = ["price", "units"]


def sales(rows=40, seed=0):
    random = np.random.default_rng(seed)
    start = dt.datetime(2024, 1, 1, 8)
    area = random.normal(500, 2000, rows).round(2)
    return pl.DataFrame(
        {
            "day": [start.date() + dt.timedelta(3 * row) for row in range(rows)],
            "opens": [dt.time(int(hour), 30) for hour in random.integers(6, 20, rows)],
            "city": random.choice(["Zürich", "São Paulo", 'The "Bay"', "Washington, DC"], rows),
            "zip": random.choice(["01234", "90210", "00701"], rows),
            "member": random.random(rows) < 0.5,
            "area": pl.Series(np.where(np.arange(rows) % 7 == 3, np.nan, area), nan_to_null=True),
            "visits": random.integers(0, 20_000, rows),
            "price": (9000 * random.random(rows)).round(2),
            "units": random.integers(1, 50, rows),
        }
    )


def saved(frame, method, **options):
    buffer = io.BytesIO()
    getattr(frame, method)(buffer, **options)
    return buffer.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def learn(content, targets=("y",), **options):
    content = content.encode() if isinstance(content, str) else content
    return read_examples(content, targets, DataOptions(**options))


def matrix(content, schema, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_matrix(content, schema, ReadOptions(**options)).matrix


def column_file(cells, separator=","):
    """A file whose feature x has these cells."""
    lines = (f'"{cell}"{separator}{row}' for row, cell in enumerate(cells))
    return "\n".join([f"x{separator}y", *lines, ""])


def seconds(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


def assert_same(found, expected):
    (schema, examples), (clean_schema, clean) = found, expected
    assert (schema.features, schema.targets) == (clean_schema.features, clean_schema.targets)
    assert_array_equal(examples.features, clean.features)
    assert_array_equal(examples.targets, clean.targets)
