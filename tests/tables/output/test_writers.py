import csv
import errno
import io
import json
import os

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from manyleaf.errors import InputError
from manyleaf.tables.output.frame import Layout
from manyleaf.tables.output.npy import write_npy
from manyleaf.tables.output.writers import table_bytes, write_table
from manyleaf.tables.schema import Feature, Schema, Target

READERS = {
    "csv": pl.read_csv,
    "tsv": lambda content: pl.read_csv(content, separator="\t"),
    "json": pl.read_json,
    "jsonl": pl.read_ndjson,
    "parquet": pl.read_parquet,
    "arrow": pl.read_ipc,
}


def frame_of(task, targets, predictions, kept=None):
    schema = Schema(task=task, features=[Feature(name="x")], targets=targets)
    return Layout(schema).frame(np.asarray(predictions), kept)


def csv_rows(*arguments):
    return list(csv.reader(io.StringIO(table_bytes(frame_of(*arguments), "csv").decode())))


@pytest.mark.parametrize("format_", READERS)
def test_batches_read_back_as_one_table_with_every_digit(format_):
    random = np.random.default_rng(0)
    predictions = random.normal(size=(200, 2)) * 10.0 ** random.integers(-200, 200, (200, 2))
    ids = pl.DataFrame({"id": [f"é,{i}" for i in range(200)]})
    whole = frame_of("regression", [Target(name="u"), Target(name="v, w")], predictions, ids)
    write_table(iter([whole[:0], whole[:70], whole[70:]]), format_, stream := io.BytesIO())
    assert_frame_equal(READERS[format_](stream.getvalue()), whole, check_exact=True)
    assert whole.columns == ["id", "u", "v, w"]
    assert_array_equal(whole.drop("id"), predictions)


@pytest.mark.parametrize("format_", READERS)
def test_a_readers_error_comes_through_as_it_is(format_):
    def frames():
        yield pl.DataFrame({"u": [1.0]})
        raise InputError("row 2 is bad")

    with pytest.raises(InputError, match=r"^row 2 is bad$"):
        write_table(frames(), format_, io.BytesIO())


@pytest.mark.parametrize("format_", READERS)
def test_a_pipe_that_has_closed_is_reported_as_such(format_):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb", buffering=0) as stream, pytest.raises(BrokenPipeError) as failure:
        write_table(iter([pl.DataFrame({"u": [1.0]})]), format_, stream)
    assert failure.value.errno == errno.EPIPE


def test_no_rows_are_an_empty_json_array():
    assert json.loads(table_bytes(pl.DataFrame({"u": []}), "json")) == []


def test_npy_batches_make_one_array():
    blocks = [np.ones((123_456, 2)), np.zeros((3, 2))]
    write_npy(blocks, 2, stream := io.BytesIO())
    assert_array_equal(np.load(io.BytesIO(stream.getvalue())), np.vstack(blocks), strict=True)


def test_text_that_a_spreadsheet_would_run_is_marked_as_text():
    classes = ["\t=A1", "+1e", "-1+1", "=1+1", "@SUM(A1)"]
    kept = pl.DataFrame({"@id": classes, "group": pl.Series(classes, dtype=pl.Categorical)})
    header, *rows = csv_rows("multiclass", [Target(name="=y", classes=classes)], np.eye(5), kept)
    assert header == ["'@id", "group", *(f"'=y={label}" for label in classes), "'=y_label"]
    assert [{row[0], row[1], row[-1]} for row in rows] == [{f"'{label}"} for label in classes]


def test_numbers_and_booleans_are_written_plainly():
    targets = [Target(name="u", classes=[-1, 1]), Target(name="v", classes=[False, True])]
    kept = pl.DataFrame({"id": ["-7"], "code": ["007"], "gap": pl.Series([None], dtype=pl.String)})
    assert csv_rows("multilabel", targets, [[0.25, 0.75]], kept) == [
        ["id", "code", "gap", "u", "v", "u_label", "v_label"],
        ["-7", "007", "", "0.25", "0.75", "-1", "true"],
    ]


def test_a_signed_number_is_no_formula():
    numbers, formulas = ["+4915", "-1e5", "+1.5", "-.5", "-1,5", "-5%"], ["+1+1", "-e5", "+4\n=1"]
    written = table_bytes(pl.DataFrame({"id": numbers + formulas}), "csv")
    cells = pl.read_csv(written, infer_schema=False)["id"].to_list()
    assert cells == numbers + [f"'{formula}" for formula in formulas]


def test_no_two_columns_get_one_name():
    targets = [Target(name=name, classes=[0, 2**63]) for name in ("u", "u_label")]
    frame = frame_of("multilabel", targets, [[0.0, 1.0]])
    assert frame.row(0, named=True) == {"u": 0, "u_label": 1, "u_label_": 0, "u_label_label": 2**63}
    with pytest.raises(InputError, match='column "u": an output has this name'):
        frame_of("multilabel", targets, [[0.0, 1.0]], pl.DataFrame({"u": [1]}))
