"""Whole columns and single JSON cells are read by separate code, so each test asks both."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.files import read_matrix
from manyleaf.tables.rows import matrix_from_rows
from manyleaf.tables.sources import delimited
from tests.tables.saving import column_file, learn, matrix, saved, seconds

NAN = np.nan
NOON = seconds(2024, 1, 31, 12, 5)


def read(cells, separator=",", **options):
    schema, examples = learn(column_file(cells, separator), task="regression", **options)
    return schema, examples.features[:, 0]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["+15e-1", "3.", ".5", "-Infinity", "NaN"], "number", [1.5, 3, 0.5, -np.inf, NAN]),
        (["1,200", "12,34,567.5", "7"], "number", [1200, 1234567.5, 7]),
        (["$1,200.50", "-$3", "($4)", "5-", "\u22126"], "number", [1200.5, -3, -4, -5, -6]),
        (["1.200,5 €", "1.200 €", "-"], "number", [1200.5, 1200, NAN]),
        (["7.3%", "100 %", "none"], "number", [0.073, 1, NAN]),
        ([" $1.50 ", " $-   ", "#NV"], "number", [1.5, 0, NAN]),
        ([*map(str, range(99)), "05"], "number", [*range(99), 5]),
        (
            ["13/1/49", "13/1/50", "13/1/69"],
            "date",
            [seconds(y, 1, 13) for y in (2049, 1950, 1969)],
        ),
        (["Feb-24", "Feb 2024", "01FEB2024:00:00:00"], "date", [seconds(2024, 2, 1)] * 3),
        (["AAbb", "AaBb", "aabb"], "category", [0, 1, 2]),
        (["TRUE", "no", "", "Yes"], "boolean", [1, 0, NAN, 1]),
        (["12:05", "1:00:00.25 AM", "?"], "time", [43_500, 3600.25, NAN]),
        (["2024-01-31T12:05", "2024-01-31 12:05:00.5", "NaT"], "date", [NOON, NOON + 0.5, NAN]),
        (["2024-01-31T13:05:00+01:00", "2024-01-31 12:05:00 UTC"], "date", [NOON, NOON]),
        (["2024-01-31T12:05:00.000000001Z", "2024-01-31 07:05:00-05"], "date", [NOON, NOON]),
        (["31/01/2024 12:05", "1/2/24 12:05"], "date", [NOON, NOON + 86_400]),
        (["1/31/2024 12:05 PM", "2/1/2024 12:05 pm"], "date", [NOON, NOON + 86_400]),
        (["01.02.2024", "1-Feb-24", "Feb 1, 2024", "2024/2/1"], "date", [seconds(2024, 2, 1)] * 4),
        (["Thursday, February 1, 2024", "2024-02", "01FEB2024"], "date", [seconds(2024, 2, 1)] * 3),
        (["0001-01-01", "9999-12-31"], "date", [seconds(1, 1, 1), seconds(9999, 12, 31)]),
        (["007", "7", "12"], "category", [0, 2, 1]),
        (["1.2.10", "1.3.11"], "category", [0, 1]),
        (["red", " red ", "None", "-", "N/A", "?"], "category", [2, 2, 1, 0, NAN, NAN]),
        (["ZA", "NA", "DE", ""], "category", [2, 1, 0, NAN]),
        (["M", "NA", "F"], "category", [1, NAN, 0]),
        (["New York", "NEW\u00a0YORK.", "New York", "a", "A"], "category", [1, 1, 1, 2, 0]),
    ],
)
def test_cells_show_their_kind(cells, kind, values):
    schema, found = read(cells)
    assert schema.feature_kinds == (kind,)
    assert_array_equal(found, values)
    assert_array_equal(matrix_from_rows([[cell] for cell in cells], schema)[:, 0], values)
    assert_array_equal(feature_matrix(pd.DataFrame({"x": cells}), schema)[:, 0], values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3"], 'row 3, column "x": "about 3" is not a number.*kinds'),
        ([*["tbd"] * 50, *map(str, range(25))], 'row 1, column "x": "tbd" is not a number'),
        (["$1", "$2", "€3"], 'row 3, column "x": "€3" is not a number'),
        (["2024-01-01", "2024-01-02", "2024-02-30"], 'row 3, column "x": .* is not a date'),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 3.*the other order"),
        (["01/01/2024", "01/02/2024"], 'row 2, column "x": "01/02/2024" .* set day_first'),
    ],
)
def test_a_stray_or_ambiguous_cell_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["1.234", "2.345"], ";"), (["1,234", "5"], ";"), (["1.234", "5"], "\t")],
)
def test_a_mark_that_could_be_either_needs_the_option(cells, separator):
    with pytest.raises(InputError, match=r'row 1, column "x": .* set decimal'):
        read(cells, separator)
    mark = cells[0][1]
    assert read(cells, separator, decimal=mark)[1][0] == 1.234
    assert read(cells, separator, decimal=",."[mark == ","])[1][0] == 1234


def test_a_later_column_settles_an_earlier_one():
    _, examples = learn("a;b;c;d;y\n1.234;01/02/2024;1.000,5;13/02/2024;1\n", task="regression")
    assert examples.features[0, :2].tolist() == [1234, seconds(2024, 2, 1)]


def test_the_training_file_settles_only_what_another_leaves_open():
    schema, _ = learn("x;d;y\n0,5;13/01/2024;1\n1,5;14/01/2024;2\n2;15/01/2024;3\n")
    february = seconds(2024, 2, 1)
    assert matrix("x;d\n1.234;01/02/2024\n", schema).tolist() == [[1234, february]]
    assert matrix_from_rows([["1.234", "01/02/2024"]], schema).tolist() == [[1234, february]]
    assert matrix("x,d\n1.234,01/02/2024\n", schema).tolist() == [[1.234, february]]
    own = matrix("x;d\n1.234;02/01/2024\n1.5;02/13/2024\n", schema)
    assert own[0].tolist() == [1.234, february]


def test_one_row_keeps_the_decimal_comma_of_a_comma_separated_training_file():
    schema, _ = learn('a,b,y\n"1,5",1.200,1\n"2,25",2,2\n3,3,3\n')
    assert matrix('a,b\n"17,465",3\n', schema).tolist() == [[17.465, 3]]
    assert matrix("a,b\n1,1.200\n", schema).tolist() == [[1, 1200]]
    assert matrix("a,b\n1.5,1.200\n", schema).tolist() == [[1.5, 1.2]]


@pytest.mark.parametrize("text", ["x;note\n17,465;a\n", "x\n17,465\n"])
def test_a_training_file_makes_no_thousands_where_the_dialect_suggests_a_decimal_comma(text):
    schema, _ = read(["1.5", "2"])
    with pytest.raises(InputError, match=r'"17,465" may have .* set decimal'):
        matrix(text, schema)
    assert matrix('x\n"17,465"\n', schema).tolist() == [[17465]]
    assert matrix(text, read(["1,5", "2"], ";")[0]).tolist() == [[17.465]]


def test_a_later_batch_cannot_change_the_date_order(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    schema, _ = read(["13/01/2024"])
    with pytest.raises(InputError, match=r"row 101, .*day_first"):
        matrix(column_file(["01/02/2024"] * 100 + ["01/13/2024"]), schema)


@pytest.mark.parametrize(
    "number", [20240131, 45322, 1706659200, 1706659200_000, 1706659200 * 10**9]
)
@pytest.mark.parametrize("kind", ["date", "datetime", "time"])
def test_a_number_is_a_date_where_one_is_expected(number, kind):
    schema, found = read([number], kinds={"x": kind})
    assert (schema.feature_kinds, found.tolist()) == (("date",), [seconds(2024, 1, 31)])
    assert matrix_from_rows([[number]], schema).tolist() == [[seconds(2024, 1, 31)]]
    with pytest.raises(InputError, match="20241301 is not a date"):
        matrix_from_rows([[20241301]], schema)


@pytest.mark.parametrize("first", [45322, 20240129])
@pytest.mark.parametrize("name", ["Date", "order_date", "OrderDate", "day"])
def test_a_column_of_numbered_days_that_is_called_a_date_is_one(name, first):
    days = [first, first + 1, first + 2]
    frame = pl.DataFrame({name: days, "sales_to_date": days, "y": [1, 2, 3]})
    start = seconds(2024, 1, 31 if first == 45322 else 29)
    for content in frame.write_csv(), saved(frame, "write_parquet"):
        schema, examples = learn(content)
        assert schema.feature_kinds == ("date", "number")
        assert examples.times.tolist() == [start, start + 86_400, start + 2 * 86_400]
    assert matrix_from_rows([["2024-02-01", 1]], schema).tolist() == [[seconds(2024, 2, 1), 1]]


def test_a_rare_leading_zero_makes_no_classes_of_a_measurement():
    text = "x,y\n" + "".join(f"1,{y}\n" for y in [*range(99), "05"])
    assert learn(text)[0].task == "regression"
    assert {"05", "5"} <= set(learn(text, task="multiclass")[0].targets[0].classes)


def test_numbers_among_too_many_words_to_be_strays_are_reported():
    cells = [f"{n}.5" for n in range(30)] * 3 + ["<1", "<2", ">90", "ND"] * 4
    (finding,) = learn(column_file(cells))[1].notes.findings
    assert 'mostly numbers; if it is a measurement, correct "<1", "<2", ">90", "ND"' in finding


def test_birth_dates_near_1970_survive_the_milliseconds_of_pandas():
    schema, found = read(["1968-05-01", "1971-02-03", "1990-01-01"])
    assert_array_equal(
        matrix_from_rows([[1000 * value] for value in found.tolist()], schema)[:, 0], found
    )


def test_typed_dates_and_durations_become_seconds():
    noon = dt.datetime(2024, 1, 31, 12, 5)
    frame = pl.DataFrame({"a": [noon, None], "c": [dt.timedelta(minutes=2), None], "y": [1, 2]})
    frame = frame.insert_column(1, frame["a"].dt.replace_time_zone("Europe/Paris").alias("b"))
    schema, examples = learn(saved(frame, "write_parquet"))
    for found in (
        examples.features,
        *(feature_matrix(f, schema) for f in (frame, frame.to_pandas())),
    ):
        assert_array_equal(found, [[NOON, NOON - 3600, 120], [NAN] * 3])


@pytest.mark.parametrize("cell", ["007", "7", "7.0", 7, 7.0])
@pytest.mark.parametrize("trained", [["007", "012"], ["7", "12"], ["7.0", "12.0"]])
def test_a_code_is_found_in_any_of_its_forms(trained, cell):
    schema, (position, _) = read(trained, kinds={"x": "category"})
    frame = pl.DataFrame({"x": [cell]})
    for found in (
        matrix_from_rows([[cell]], schema),
        matrix_from_rows(np.array([[float(cell)]]), schema),
        feature_matrix(np.array([[cell]]), schema),
        matrix(frame.write_csv(), schema),
        matrix(saved(frame, "write_parquet"), schema),
    ):
        assert found.tolist() == [[position]]


def test_long_codes_stay_apart():
    schema, _ = read([2**60 + 1, 2**60 + 2, 2**61 + 1], kinds={"x": "category"})
    assert matrix_from_rows([[2**60 + 2], [2**60 + 1]], schema).tolist() == [[1], [0]]
    rounded = np.array([[2.0**61], [2.0**60]])
    assert_array_equal(matrix_from_rows(rounded, schema), [[2], [NAN]])


def test_a_row_is_encoded_alike_in_any_batch_and_a_new_category_is_missing_and_counted():
    schema, _ = read(["red", "green", "blue"])
    batches = {
        ("red",): ([2], {}),
        ("mauve", "red", "N/A", "", "mauve", "BLUE"): ([NAN, 2, NAN, NAN, NAN, 0], {"x": 2}),
    }
    for cells, (expected, counts) in batches.items():
        from_rows, from_frame = {}, {}
        batch = read_matrix(column_file(cells).encode(), schema)
        for found in (
            matrix_from_rows([{"x": cell} for cell in cells], schema, None, from_rows),
            feature_matrix(pd.DataFrame({"x": cells}, dtype="category"), schema, from_frame),
            batch.matrix,
        ):
            assert_array_equal(found[:, 0], expected)
        assert from_rows == from_frame == batch.unseen == counts


def test_the_users_markers_hold_in_every_source():
    text = "x,c,y\n-200.0,unknown,1\n5,a,-200\nunknown,-200,3\n6,b,4\n"
    schema, examples = learn(text, missing=[-200, "unknown"])
    assert_array_equal(examples.features, [[NAN, NAN], [5, 0], [NAN, NAN], [6, 1]])
    assert examples.known[:, 0].tolist() == [True, False, True, True]
    assert np.isnan(matrix_from_rows([[-200, "unknown"], ["unknown", -200]], schema)).all()
    numeric, _ = learn(text, missing=["-200", "unknown"], features=["x"])
    assert np.isnan(feature_matrix(np.array([[-200.0]]), numeric)).all()


def test_a_date_can_be_a_marker():
    days = pl.DataFrame({"x": [dt.date(1900, 1, 1), dt.date(1970, 1, 2)], "y": [1, 2]})
    schema, examples = learn(saved(days, "write_parquet"), missing=["1900-01-01"])
    rows = [["1900-01-01T00:00:00"], ["1970-01-02"]]
    for found in (
        examples.features,
        matrix(days.write_csv(), schema),
        matrix_from_rows(rows, schema),
    ):
        assert_array_equal(found, [[NAN], [86_400]])


def test_the_default_markers_can_be_turned_off():
    assert read(["?", "!", ""], default_missing=False)[0].features[0].categories == ("!", "?")
