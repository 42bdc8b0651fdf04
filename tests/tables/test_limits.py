import gzip
import io
import json
import zipfile
from compression import zstd

import numpy as np
import polars as pl
import pytest

from manyleaf.errors import InputError
from manyleaf.tables.files import read_examples
from manyleaf.tables.limits import LimitError, Limits
from tests.tables.saving import TARGETS, learn, matrix, sales, saved, workbook

SALES = sales()
METHODS = ["write_csv", "write_parquet", "write_ipc", "write_json", "write_ndjson", "write_excel"]
SIZES = {"max_rows": 40, "max_columns": 9, "max_cells": 360, "max_outputs": 2, "max_categories": 4}
ZEROS = pl.DataFrame({"x": np.zeros(200_000), "y": np.zeros(200_000)})


def refusal(content, targets, **limits):
    with pytest.raises(LimitError) as caught:
        read_examples(content, targets, limits=Limits(**limits))
    assert f"raise {caught.value.limit}" in str(caught.value)
    return caught.value.limit


@pytest.mark.parametrize("method", METHODS)
def test_a_table_may_reach_each_limit_but_not_pass_it(method):
    content = saved(SALES, method)
    assert len(read_examples(content, TARGETS, limits=Limits(**SIZES))[1].targets) == 40
    for name, size in SIZES.items():
        assert refusal(content, TARGETS, **{name: size - 1}) == name
    assert refusal(content, TARGETS, max_bytes=len(content) - 1) == "max_bytes"


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(saved(ZEROS, "write_csv")),
        lambda: gzip.compress(saved(ZEROS, "write_ndjson")),
        lambda: zstd.compress(saved(ZEROS, "write_csv")),
        lambda: saved(ZEROS, "write_parquet"),
        lambda: saved(ZEROS, "write_ipc", compression="zstd"),
        lambda: saved(ZEROS, "write_ipc_stream", compression="lz4"),
        lambda: saved(ZEROS[:20_000], "write_excel"),
    ],
)
def test_the_limit_on_bytes_holds_after_decompression(make):
    assert len(content := make()) < 1 << 20
    assert refusal(content, ["y"], max_bytes=1 << 20) == "max_bytes"


@pytest.mark.parametrize(
    "cell", [b'<c r="XFD1048576"', b'<c r="Z1048576"', b'<c r="ZZ9000"', b"<c  r='z900000'"]
)
def test_a_workbook_with_one_far_cell_is_refused_before_it_is_laid_out(cell):
    buffer = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(workbook(data=[["x", "y"], [1, 2]])))
    with source, zipfile.ZipFile(buffer, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(b'<c r="B2"', cell))
    with pytest.raises(InputError, match="cell that lies far from the table"):
        learn(buffer.getvalue())


def test_a_workbook_may_have_long_text_but_not_repeat_it_without_end():
    rows = [["note", "x", "y"], *(["a" * 32_000, row, row] for row in range(3000))]
    assert len(learn(workbook(data=rows[:31]))[1].targets) == 30
    with pytest.raises(InputError, match="long text that many cells repeat"):
        learn(workbook(data=rows))


@pytest.mark.parametrize("layout", ["lines", "array", "columns"])
def test_json_whose_rows_each_have_their_own_key_is_read_only_for_other_keys(layout):
    rows = [{"x": row, f"k{row}": 1, "y": row} for row in range(4000)]
    if layout == "columns":
        content = json.dumps({f"k{row}": {row: 1} for row in range(4000)})
    else:
        content = json.dumps(rows) if layout == "array" else "\n".join(map(json.dumps, rows))
        schema, _ = learn(content, features=["x"])
        assert matrix(content, schema)[:, 0].tolist() == list(range(4000))
    with pytest.raises(InputError, match="different columns, but only"):
        learn(content)


def test_json_nesting_is_limited():
    content = b'[{"x": 1, "y": 2, "note": [[[1]]]}, {"x": 2, "y": 3}]'
    assert refusal(content, ["y"], max_json_depth=4) == "max_json_depth"
    assert read_examples(content, ["y"], limits=Limits(max_json_depth=5))[0].feature_names == ("x",)


@pytest.mark.parametrize(
    ("width", "line", "message"),
    [
        (1000, b"\n", "no rows"),
        (1000, b"1\n", "row 1, .* ends early"),
        (250_000, b"", "over the limit of 200,000"),
    ],
)
def test_a_small_file_cannot_ask_for_a_huge_table(width, line, message):
    header = ",".join(["y", *(f"x{n}" for n in range(width))]).encode()
    with pytest.raises(InputError, match=message):
        learn(header + b"\n" + line * 60_000)


def test_streaming_lifts_only_the_limits_on_length_that_were_not_set():
    limits = Limits(max_rows=5).for_streaming()
    assert (limits.max_rows, limits.max_columns) == (5, Limits().max_columns)
    assert limits.max_bytes > Limits().max_bytes
