import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf import ManyleafRegressor, Model
from manyleaf.errors import InputError
from manyleaf.tables import conventions
from manyleaf.tables.files import check_columns, preview, read_validation
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema
from manyleaf.tables.sources import delimited
from tests.tables.saving import TARGETS, assert_same, learn, sales, saved

SALES = sales()


def learn_sales(frame=SALES, **options):
    return learn(frame.write_csv(), TARGETS, **options)


@pytest.mark.parametrize("method", ["write_json", "write_parquet"])
def test_columns_with_nothing_to_learn_are_left_out_and_reported(method):
    order = pl.format("A-{}", pl.int_range(40))
    frame = SALES.with_columns(order=order, blank=None, tags=pl.lit([1, 2]))
    schema, examples = learn(saved(frame, method), TARGETS, ignore=["zip"])
    assert schema.feature_names == ("day", "opens", "city", "member", "area", "visits")
    reasons = examples.notes.left_out
    assert list(reasons) == ["zip", "order", "blank", "tags"]
    assert "identifier" in reasons["order"]
    assert_array_equal(examples.features[:, -1], SALES["visits"])
    for options in {"features": ["order"]}, {"kinds": {"order": "category"}}:
        schema, _ = learn_sales(frame.drop("tags"), **options)
        assert len(schema.features[-1].categories) == 40
    with pytest.raises(InputError, match=r'no column is left.*"order"'):
        learn_sales(frame["order", "price", "units"])


def test_the_schema_does_not_depend_on_row_order_and_survives_json():
    schema, _ = learn_sales()
    assert learn_sales(SALES.reverse())[0] == schema
    assert Schema.model_validate_json(schema.model_dump_json()) == schema


def test_threads_change_nothing(monkeypatch):
    alone = learn_sales()
    monkeypatch.setattr(conventions, "_ROWS_FOR_THREADS", 1)
    assert_same(learn(SALES.write_csv(date_format="%d/%m/%Y"), TARGETS), alone)


def test_leaks_and_row_counters_are_reported_but_kept():
    assert learn_sales()[1].notes.findings == ()
    total = (2 * pl.col("price") - pl.col("units") + 5).alias("total")
    near = total + pl.int_range(40) % 2
    schema, examples = learn_sales(SALES.with_row_index("row").with_columns(total, near=near))
    counter, leak = examples.notes.findings
    assert counter.startswith('column "row" looks like an identifier')
    assert leak.startswith(
        'column "total" is an exact linear combination of the targets ("price", "units")'
    )
    assert {"row", "total"} < set(schema.feature_names)


def test_numbers_with_units_and_classes_spelt_twice_are_reported():
    text = "x,y\n" + "".join(
        f"{row % 25} {'kg' if row % 2 else 'lb'},{['cat', 'Cat', 'dog'][row % 3]}\n"
        for row in range(75)
    )
    classes, units = learn(text)[1].notes.findings
    assert '"Cat", "cat"' in classes
    assert "numbers with units" in units


def test_a_sole_sorted_date_is_the_time_column():
    for frame in SALES, SALES.reverse():
        _, examples = learn_sales(frame)
        assert examples.notes.time_column == "day"
        assert_array_equal(examples.times, frame["day"].dt.epoch("s"))
    for _, examples in (
        learn_sales(SALES.sort("price")),
        learn_sales(SALES.with_columns(other=pl.col("day"))),
        learn_sales(time_column=""),
        learn_sales(group_column="city"),
    ):
        assert (examples.times, examples.notes.time_column) == (None, None)


def test_a_named_time_column_is_a_feature_unless_ignored():
    assert "visits" in learn_sales(time_column="visits")[0].feature_names
    schema, examples = learn_sales(time_column="visits", ignore=["visits"])
    assert "visits" not in schema.feature_names
    assert_array_equal(examples.times, SALES["visits"])


def test_groups_are_coded_and_are_no_feature():
    schema, examples = learn("g,x,y\nb,1,1\na,2,2\n,3,3\nb,4,4\nNA,5,5\n", group_column="g")
    assert (schema.feature_names, examples.groups.tolist()) == (("x",), [1, 0, 2, 1, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_column": "area"}, 'row 4, column "area": the time is missing'),
        ({"time_column": "city"}, 'row 1, column "city": .* is not a date'),
        ({"time_column": "day", "group_column": "city"}, "only one"),
        ({"kinds": {"city": "number"}}, 'row 1, column "city": .* is not a number'),
        ({"kinds": {"units": "category"}}, "for a target, set task"),
        ({"kinds": {"cty": "category"}}, 'the nearest is "city"'),
    ],
)
def test_options_that_do_not_fit_the_table_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        learn_sales(**options)


def test_validation_is_read_by_the_training_schema():
    schema, _ = learn("c,w,y\nb,1,007\na,1,012\n", weight_column="w")
    options = DataOptions(weight_column="w")
    found = read_validation(b"Y;w;C\n12;0,5;z\n;2;b\n007;1;a\n", schema, options)
    assert_array_equal(found.features[:, 0], [np.nan, 1, 0])
    assert (found.targets.tolist(), found.known.tolist()) == (
        [[1], [0], [0]],
        [[True], [False], [True]],
    )
    assert found.weights.tolist() == [0.5, 2, 1]
    with pytest.raises(InputError, match='row 1, column "y": "9" is not a class'):
        read_validation(b"c,y\na,9\n", schema)


def test_cell_weights_and_groups_are_read_for_training_and_validation():
    text = "x,w,g,y,z\n1,0.5,a,1,4\n2,0,b,2,5\n3,2,a,3,6\n"
    options = {"cell_weight_columns": {"z": "w"}, "group_column": "g"}
    schema, examples = learn(text, ["y", "z"], **options)
    assert schema.feature_names == ("x",)
    for found in examples, read_validation(text.encode(), schema, DataOptions(**options)):
        assert found.cell_weights.tolist() == [[1, 0.5], [1, 0], [1, 2]]
        assert found.groups.tolist() == [0, 1, 0]
    bare = read_validation(b"x,y,z\n1,2,3\n", schema, DataOptions(**options))
    assert (bare.cell_weights, bare.groups) == (None, None)
    with pytest.raises(InputError, match='"x" is not a target'):
        learn(text, cell_weight_columns={"x": "w"})
    with pytest.raises(InputError, match='"g": every row has the same group'):
        learn(text.replace(",b,", ",a,"), group_column="g")


def test_names_are_checked_without_reading_cells():
    check_columns(b"a,y\n1,2,3,4\n", ["y"])
    with pytest.raises(InputError, match='"z": not found'):
        check_columns(b"a,y\n1,2\n", ["z"])


def test_a_preview_describes_each_column_and_refuses_none():
    frame = SALES.with_columns(SALES["visits"].cast(pl.String).scatter(4, "many"), blank=None)
    found = preview(("Sales\n\n" + frame.write_csv(separator=";", decimal_comma=True)).encode())
    assert (found.format, found.rows, found.findings) == ("csv", 40, [])
    assert (found.dialect.separator, found.dialect.decimal, found.dialect.skip_rows) == (
        ";",
        ",",
        2,
    )
    columns = {column.name: column for column in found.columns}
    assert [column.kind for column in found.columns[:4]] == ["date", "time", "category", "category"]
    assert (columns["area"].missing, columns["blank"].left_out) == (6, "it is empty")
    assert sorted(columns["zip"].values) == ["00701", "01234", "90210"]
    assert columns["visits"].problem.startswith('row 5, column "visits": "many"')
    assert "set header to false" in preview(b"1,2\n3,4\n").findings[0]


def test_a_preview_reads_only_the_start(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    found = preview(b"a,b\n" + b"1,2\n" * 5000 + b"1,2,3\n1,2\n")
    assert found.rows is None
    assert 0 < found.rows_read < 1000


def test_large_counts_are_not_called_identifiers():
    counts = np.random.default_rng(0).integers(200_000, 900_000, 303)
    lags = {f"lag_{lag}": counts[3 - lag : -lag] for lag in (1, 2, 3)}
    table = pl.DataFrame(lags | {"y": counts[3:]})
    assert learn(table.write_csv())[1].notes.findings == ()
    assert learn(table.select("lag_1", "y").write_csv())[1].notes.findings == ()
    walk = 500_000 + (counts // 100 - 5500).cumsum()
    series = pl.DataFrame({"lag": walk[:-1], "y": walk[1:]}).write_csv(include_header=False)
    assert learn(series, ["column_2"], header=False)[1].notes.findings == ()
    headless = table.write_csv(include_header=False)
    assert learn(headless, ["column_4"], header=False)[1].notes.findings == ()


@pytest.mark.parametrize("preset", ["plain", "auto"])
def test_the_report_lists_the_tables_findings_with_its_own(preset):
    noise = np.random.default_rng(0).normal(size=200)
    fitted = ManyleafRegressor(preset=preset).fit(pl.DataFrame({"id": range(200)}), noise)
    report = fitted.model_.report
    assert "looks like an identifier" in report.findings[0]
    assert len(report.findings) == (1 if preset == "plain" else 2)
    assert Model.from_bytes(fitted.model_.to_bytes()).report == report
