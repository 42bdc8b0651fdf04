import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables.files import read_batches, read_matrix
from manyleaf.tables.sources import columnar, json_files, npy
from tests.tables.saving import TARGETS, assert_same, learn, matrix, sales, saved, workbook

SALES = sales()
EXPECTED = learn(SALES.write_csv(), TARGETS)
AS_TEXT = SALES.with_columns(pl.col("day", "opens").cast(pl.String))
GRID = [SALES.columns, *SALES.rows()]


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table", content)
    return buffer.getvalue()


def npy_file(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def arrow_batches(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=3)
    return sink.getvalue().to_pybytes()


FILES = {
    "parquet": saved(SALES, "write_parquet", row_group_size=7),
    "categorical parquet": saved(SALES.cast({"city": pl.Categorical}), "write_parquet"),
    "decimal parquet": saved(SALES.cast({"area": pl.Decimal(10, 2)}), "write_parquet"),
    "pandas parquet": SALES.to_pandas().set_axis([7, *range(39)]).to_parquet(),
    "arrow file": saved(SALES.cast({"zip": pl.Categorical}), "write_ipc", compression="zstd"),
    "arrow stream": saved(SALES, "write_ipc_stream", compression="lz4"),
    "arrow batches": arrow_batches(SALES.to_arrow()),
    "xlsx": workbook(data=GRID, blank=[]),
    "xlsx as text": workbook(data=[SALES.columns, *SALES.cast(pl.String).rows()]),
    "xlsx report": workbook(
        data=[[], [None, "Sales"], [], *([None, *row] for row in GRID), [], [None, "In euros"]]
    ),
    "json objects": saved(SALES, "write_json"),
    "json strings": saved(SALES.cast(pl.String), "write_json"),
    "json lines": saved(SALES, "write_ndjson"),
    "json lines without nulls": saved(SALES, "write_ndjson").replace(b'"area":null,', b""),
    "json lines with cr": saved(SALES, "write_ndjson").replace(b"\n", b"\r"),
    "json request": json.dumps({"columns": SALES.columns, "rows": AS_TEXT.rows()}).encode(),
    "json envelope": json.dumps({"n": 40, "items": AS_TEXT.to_dicts()}, indent=1).encode(),
    "json columns": json.dumps(AS_TEXT.to_dict(as_series=False)).encode(),
    **{
        f"pandas {orient}": AS_TEXT.to_pandas().to_json(orient=orient).encode()
        for orient in ("columns", "split")
    },
    "npy records": npy_file(AS_TEXT.to_numpy(structured=True)),
    "gzip": gzip.compress(saved(SALES, "write_parquet")),
    "bz2": bz2.compress(saved(SALES, "write_ndjson")),
    "xz": lzma.compress(saved(SALES, "write_csv")),
    "zstd": zstd.compress(saved(SALES, "write_csv")),
    "zip": zipped(saved(SALES, "write_csv")),
}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_CELLS", 64)
    monkeypatch.setattr(npy, "BATCH_CELLS", 64)
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 1000)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.usefixtures("small_batches")
def test_every_format_gives_the_same_table(tmp_path, name):
    path = tmp_path / "table.csv"
    path.write_bytes(FILES[name])
    assert_same(learn(FILES[name], TARGETS), EXPECTED)
    batch = read_matrix(path, EXPECTED[0], keep=["zip", "units"])
    assert_array_equal(batch.matrix, EXPECTED[1].features)
    assert batch.kept.cast({"units": int}).equals(SALES["zip", "units"])


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ndjson"])
@pytest.mark.usefixtures("small_batches")
def test_batches_are_bounded_and_count_rows_from_the_start(method):
    visits = SALES["visits"].cast(pl.String).scatter(36, "many")
    batches = read_batches(saved(SALES.with_columns(visits), method), EXPECTED[0])
    assert len(next(batches).matrix) < 20
    with pytest.raises(InputError, match='row 37, column "visits": "many" is not a number'):
        list(batches)


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_json", "write_csv"])
def test_a_file_of_no_rows_gives_one_empty_batch(method):
    (batch,) = read_batches(saved(SALES.clear(), method), EXPECTED[0], keep=["zip"])
    assert (batch.matrix.shape, batch.kept.shape) == ((0, 7), (0, 1))


@pytest.mark.parametrize(
    "name", ["parquet", "arrow file", "arrow stream", "xlsx", "npy records", "zstd"]
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(name):
    content, random = FILES[name], np.random.default_rng(0)
    with pytest.raises(InputError):
        learn(content[: len(content) // 2], TARGETS)
    refused = 0
    for place in random.integers(8, len(content), 40):
        try:
            learn(content[:place] + random.bytes(2) + content[place + 2 :], TARGETS)
        except InputError:
            refused += 1
    assert refused


def test_among_several_sheets_the_only_one_with_the_columns_is_read():
    content = workbook(Notes=[["read me"]], Data=GRID, Key=[["price", "in euros"]], blank=[])
    assert_same(learned := learn(content, TARGETS), EXPECTED)
    assert learned[1].notes.findings[0].startswith('only sheet "Data"')
    assert_array_equal(matrix(content, EXPECTED[0]), EXPECTED[1].features)


def test_a_workbook_with_several_tables_lists_them():
    content = workbook(Old=GRID[:3], Data=GRID, blank=[])
    with pytest.raises(InputError, match=r'set sheet to one of "Old", "Data"$'):
        learn(content, TARGETS)
    with pytest.raises(InputError, match='no sheet "Dat"'):
        learn(content, TARGETS, sheet="Dat")
    assert_same(learn(content, TARGETS, sheet="data"), EXPECTED)


def test_a_cell_merged_downward_counts_for_each_row():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:D2", "Sales")
        for number, row in enumerate([["region", "x", "y"], *([None, n, n] for n in range(4))]):
            sheet.write_row(2 + number, 1, row)
        sheet.merge_range("B4:B6", "north")
    assert_array_equal(learn(buffer.getvalue())[1].features[:, 0], [0, 0, 0, np.nan])


def test_true_numbers_in_a_workbook_have_no_dialect():
    rows = [["x", "when", "y"], [1.234, dt.datetime(2024, 1, 2), 2], ["2,5", "03.01.2024", 4]]
    schema, examples = learn(workbook(data=[*rows, ["1.000", "n/a", 2]]), decimal=",")
    assert_array_equal(examples.features[:, 0], [1.234, 2.5, 1000])
    assert_array_equal(examples.features[:, 1] / 86_400, [19_724, 19_725, np.nan])
    assert schema.outputs == ("y=2", "y=4")


@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a.astype(">f4")]
)
def test_a_matrix_has_numbered_columns(layout):
    array = layout(np.arange(12.0).reshape(4, 3))
    schema, examples = learn(npy_file(array), ["column_1"])
    assert_array_equal(examples.features, array[:, 1:])
    for given in array, array[:, 1:]:
        assert_array_equal(matrix(npy_file(given), schema), array[:, 1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy_file(np.array([[{}]])), "type object"),
        (npy_file(np.ones(3)), r"shape \(3,\)"),
        (b'{"x": 1, "y": 2}\n{"x": 1, "y": 2,}\n', "row 2: the line is not valid JSON"),
        (b'{"x": 1, "y": 2}\n{"x": 1, "x": 2}\n', 'row 2, column "x": the row has this key twice'),
        (b'{"data": [{"x": 1, "x": 2}]}', '"x" appears twice'),
        (b'[{"x": 1, "y": 2}, [1, 2]]', "row 2: expected an object"),
        (b'{"rows": [{"x": 1, "y": 2}, {"y": 3}]}', 'row 2, column "x": not found'),
        (b'{"x": [1, 2], "y": [1]}', "differ in length"),
        (b'{"a": [{"y": 1}], "b": [{"y": 2}]}', 'several tables \\("a", "b"\\)'),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_table_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        learn(content)


@pytest.mark.parametrize("late", ["2.5", '"7"', "NaN", "null", str(2**63)])
@pytest.mark.usefixtures("small_batches")
def test_a_late_line_of_another_type_reads_as_in_a_document(late):
    lines = [json.dumps({"a": row, "c": "2024-01-31", "y": row}) for row in range(200)]
    lines[150] = f'{{"a": {late}, "y": 0}}'
    expected = learn(f"[{','.join(lines)}]", kinds={"c": "category"})
    assert_same(learn("\n".join(lines), kinds={"c": "category"}), expected)
    assert_array_equal(matrix("\n".join(lines), expected[0]), expected[1].features)
    lines[160] = '{"a": 1, "a": 2}'
    with pytest.raises(InputError, match='row 161, column "a": the row has this key twice'):
        matrix("\n".join(lines), expected[0])


@pytest.mark.usefixtures("small_batches")
def test_a_key_that_first_appears_late_is_a_column():
    lines = [json.dumps({"a": row, "y": row}) for row in range(200)] + ['{"b": 5, "y": 0}']
    schema, examples = learn("\n".join(lines))
    assert schema.feature_names == ("a", "b")
    assert_array_equal(matrix("\n".join(lines), schema), examples.features)
