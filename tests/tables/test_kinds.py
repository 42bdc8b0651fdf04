# ruff: noqa: RUF001
"""Whole columns and single JSON cells are read by separate code, so each test asks both."""

import datetime as dt
import io
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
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
        (["2024-01-31T12:05:00-05:00", "2024-01-31 12:05:00-05"], "date", [NOON, NOON]),
        (["2024-01-31T12:05:00.000000001Z", "2024-01-31 12:05:00 UTC"], "date", [NOON, NOON]),
        (["１２３", "－４．５", "１，２００", "٤٢"], "number", [123, -4.5, 1200, 42]),
        (["２０２４－０２－０１", "2024年2月1日"], "date", [seconds(2024, 2, 1)] * 2),
        (["450 zł", "1 200,50 zł", "zł 3"], "number", [450, 1200.5, 3]),
        (["Rs. 450", "Rs 5", "7"], "number", [450, 5, 7]),
        (["290 万", "1,200.5万", "-3 万", "?"], "number", [290, 1200.5, -3, NAN]),
        (["$1.5M", "$2M", "$0.25M"], "number", [1.5, 2, 0.25]),
        (["45 m2", "60,5 m2", "7 m2"], "number", [45, 60.5, 7]),
        (["2 rooms", "3 rooms", "4 rooms"] * 3, "category", [0, 1, 2] * 3),
        (["5 kg", "300 g", "7 kg"], "category", [1, 0, 2]),
        (["45:00:00", "2:00", "-0:00:01.5", "0"], "number", [162_000, 7200, -1.5, 0]),
        (["45:30.5", "1:02.25", ""], "number", [2730.5, 62.25, NAN]),
        (["1 day, 2:00:00", "0:45:00", "-1 days +23:00:00"], "number", [93_600, 2700, -3600]),
        (["P1DT2H", "PT45M", "P0DT0H0M1.5S"], "number", [93_600, 2700, 1.5]),
        (["1h 5m", "45m", "2h"], "number", [3900, 2700, 7200]),
        (["1 day", "5 days", "7 days"], "number", [1, 5, 7]),
        (["30 days", "60 days", "Immediate"] * 3, "category", [0, 1, 2] * 3),
        (["40:60", "50:50", "60:40"] * 3, "category", [0, 1, 2] * 3),
        (["PT", "P", "P1"], "category", [2, 0, 1]),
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
        (["45:00:00", "2:00:00", "5"], 'row 3, column "x": "5" is not a number'),
        (["1:02:10", "45:30"], 'row 2, column "x": "45:30" may be hours and minutes'),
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


def test_a_code_with_several_zeros_stays_apart_however_rare_it_is():
    (feature,) = read([*map(str, range(99))] * 3 + ["007"])[0].features
    assert {"7", "007"} < set(feature.categories)


def test_a_later_column_settles_an_earlier_one():
    _, examples = learn("a;b;c;d;y\n1.234;01/02/2024;1.000,5;13/02/2024;1\n", task="regression")
    assert examples.features[0, :2].tolist() == [1234, seconds(2024, 2, 1)]


def test_the_training_file_settles_only_what_another_leaves_open():
    schema, _ = learn("x;d;y\n0,5;13/01/2024;1\n1,5;14/01/2024;2\n2;15/01/2024;3\n")
    february = seconds(2024, 2, 1)
    assert matrix("x;d\n1.234;01/02/2024\n", schema).tolist() == [[1234, february]]
    assert matrix_from_rows([["1.234", "01/02/2024"]], schema).tolist() == [[1234, february]]
    assert matrix("x,d\n1.234,01/02/2024\n", schema).tolist() == [[1.234, february]]
    other = matrix("x;d\n1.25;02/14/2024\n1.5;02/13/2024\n", schema)
    assert other[0].tolist() == [1.25, seconds(2024, 2, 14)]


def test_one_row_keeps_the_decimal_comma_of_a_comma_separated_training_file():
    schema, _ = learn('a,b,y\n"1,5",1.200,1\n"2,25",2,2\n3,3,3\n')
    assert matrix('a,b\n"17,465",3\n', schema).tolist() == [[17.465, 3]]
    assert matrix("a,b\n1,1.200\n", schema).tolist() == [[1, 1200]]
    assert matrix("a,b\n1.5,1.200\n", schema, decimal=".").tolist() == [[1.5, 1.2]]


MONTH_FIRST, POINTS = ["01/13/2023", "01/14/2023"], ["1.5", "2"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("trained", "cell", "value", "neighbour"),
    [
        (MONTH_FIRST, "03/04/2023", seconds(2023, 3, 4), "25/04/2023"),
        (POINTS, "1.234", 1.234, "2,5"),
        (["1.25", "2"], "1.234", 1.234, "1.000,5"),
        (["1,200.5", "2"], "1,234", 1234, "2,5"),
    ],
)
def test_no_cell_changes_how_another_is_read(trained, cell, value, neighbour, separator):
    schema, _ = read(trained, separator)
    assert matrix(column_file([cell], separator), schema).tolist() == [[value]]
    assert matrix_from_rows([[cell], [neighbour]], schema)[0] == value
    refused = pytest.raises(InputError, match=f'"{cell}" can be read two ways')
    with refused:
        matrix(column_file([cell, neighbour], separator), schema)
    with refused:
        feature_matrix(pd.DataFrame({"x": [neighbour, cell]}), schema)


def test_nor_does_another_column_or_an_earlier_batch(monkeypatch):
    schema, _ = learn("a,b,y\n01/13/2023,01/14/2023,1\n", task="regression")
    with pytest.raises(InputError, match=r'column "a": "03/04/2023" can be read two ways'):
        matrix("a,b\n03/04/2023,25/04/2023\n", schema)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    content = column_file(["25/04/2023"] * 100 + ["03/04/2023"])
    with pytest.raises(InputError, match=r"row 101, .* set day_first"):
        matrix(content, read(MONTH_FIRST)[0])
    assert matrix(content, read(MONTH_FIRST)[0], day_first=True)[-1] == seconds(2023, 4, 3)


def each_route(cell, schema):
    """What one cell becomes as a row of a request, in a list, in a frame and in files."""
    frame = pl.DataFrame({"x": [cell], "other": [0.5]})
    as_json = cell if isinstance(cell, str | int | float) else frame["x"].cast(pl.String)[0]
    yield lambda: matrix_from_rows([[as_json]], schema)
    yield lambda: feature_matrix([[cell]], schema)
    yield lambda: feature_matrix(frame.to_pandas(), schema)
    yield lambda: matrix(frame.write_csv(), schema)
    yield lambda: matrix(frame.write_json(), schema)
    yield lambda: matrix(saved(frame, "write_ipc"), schema)


@pytest.mark.parametrize(
    ("trained", "cell", "value"),
    [
        (["1 kg", "2 kg", "3 kg"], "2.5kg", 2.5),
        (["1 kg", "2 kg", "3 kg"], 4, 4),
        (["2 days", "3 days", "4 days"], "1 day", 1),
        (["$1", "$2"], "3 USD", 3),
        (["1", "2"], "€3", 3),
        (["45:00:00", "1:00:00"], "2:00", 7200),
        (["45:00:00", "1:00:00"], "2 days", 172_800),
        (["45:00:00", "1:00:00"], dt.time(2), 7200),
        (["45:00:00", "1:00:00"], 90, 90),
        (["23:00:00", "1:00:00"], "45:00:00", 162_000),
    ],
)
def test_a_number_may_be_given_with_the_unit_of_training(trained, cell, value):
    assert [route().item() for route in each_route(cell, read(trained)[0])] == [value] * 6


@pytest.mark.parametrize(
    ("trained", "cell"),
    [(["1 kg", "2 kg", "3 kg"], "300 g"), (["$1", "$2"], "€3"), (POINTS, "5 kg"), (POINTS, "2:00")],
)
def test_a_number_in_another_unit_is_refused(trained, cell):
    for route in each_route(cell, read(trained)[0]):
        with pytest.raises(InputError, match=f'"{cell}" is not a number'):
            route()


def test_a_workbook_of_durations_is_asked_in_hours_and_minutes():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet, hours = book.add_worksheet(), book.add_format({"num_format": "[h]:mm"})
        sheet.write_row(0, 0, ["x", "y"])
        for row, length in enumerate([2, 45, 30], 1):
            sheet.write_number(row, 0, length / 24, hours)
            sheet.write_number(row, 1, row)
    schema, examples = learn(content.getvalue())
    assert examples.features.ravel().tolist() == [7200, 162_000, 108_000]
    assert [route().item() for route in each_route("2:00", schema)] == [7200] * 6


@pytest.mark.parametrize(
    ("trained", "cell"),
    [
        (["2024-01-04", "2024-01-05"], dt.datetime(2024, 1, 5)),
        (["2024-01-04", "2024-01-05"], dt.datetime(2024, 1, 5, tzinfo=ZoneInfo("Europe/Berlin"))),
        (["2024-01-04", "2024-01-05"], "2024-01-05T00:00:00.000Z"),
        (["04.01.2024", "05.01.2024"], dt.date(2024, 1, 5)),
        (["2024-01-04T08:00", "2024-01-04T09:00"], dt.datetime(2024, 1, 4, 9)),
        (["2024-01-04T00:00+01:00", "2024-01-04T01:00+01:00"], "2024-01-04T00:00Z"),
        (["08:00", "9:00"], dt.time(9)),
        (["7", "8"], "８"),
    ],
)
def test_a_date_or_time_finds_its_category_by_every_route(trained, cell):
    schema, _ = read(trained, kinds={"x": "category"})
    assert [route().item() for route in each_route(cell, schema)] == [1] * 6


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
        assert_array_equal(found, [[NOON, NOON, 120], [NAN] * 3])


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
    assert matrix_from_rows(np.array([[2.0**61]]), schema).tolist() == [[2]]
    for rounded in np.array([[2.0**61], [2.0**60]]), [[2.0**61], [2.0**60]]:
        with pytest.raises(InputError, match=r"row 2, .* has lost the digits"):
            matrix_from_rows(rounded, schema)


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


@pytest.mark.parametrize(("cell", "value"), [(-9, NAN), (False, 0), (True, 1)])
def test_a_numeric_marker_is_missing_among_booleans_by_every_route(cell, value):
    schema, _ = read(["true", "false"], missing=["-9", "0"])
    assert_array_equal([route().item() for route in each_route(cell, schema)], [value] * 6)


def test_durations_keep_their_nanoseconds():
    lengths = np.array([[200], [400]], "m8[ns]")
    for held in lengths, pd.DataFrame(lengths, columns=["x"]):
        assert feature_matrix(held, read(["45:00:00"])[0]).ravel().tolist() == [2e-7, 4e-7]
