"""The target is 100 at nine o'clock by the training table's clock, and otherwise 0."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from manyleaf import InputError, ManyleafRegressor, Model
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.rows import matrix_from_rows
from manyleaf.tables.schema import Feature
from tests.tables.saving import column_file, learn, matrix, seconds

BERLIN = "Europe/Berlin"
APRIL = pd.Timestamp("2024-04-10 09:00", tz=BERLIN)
NINE = seconds(2024, 4, 10, 9)


def hours(zone, start="2024-01-01", days=31):
    return pd.DataFrame({"x": pd.date_range(start, periods=24 * days, freq="h", tz=zone)})


def fitted(table, **options):
    target = [100.0 * (pd.Timestamp(stamp).hour == 9) for stamp in table["x"]]
    estimator = ManyleafRegressor(preset="plain", n_estimators=15, learning_rate=1)
    return Model.from_bytes(estimator.fit(table, target, **options).model_.to_bytes())


def each_route(stamp, schema):
    frame = pd.DataFrame({"x": [stamp]})
    yield lambda: feature_matrix(frame, schema)
    yield lambda: feature_matrix([[stamp.to_pydatetime()]], schema)
    yield lambda: matrix(frame.to_parquet(), schema)
    yield lambda: matrix(frame.to_csv(index=False), schema)
    yield lambda: matrix_from_rows([[stamp.isoformat()]], schema)
    yield lambda: matrix_from_rows([[stamp.strftime("%d.%m.%Y %H:%M%z")]], schema)


def readings(stamp, model):
    return {route().item() for route in each_route(stamp, model.schema)}


@pytest.fixture(scope="module")
def berlin():
    return fitted(hours(BERLIN))


def test_nine_in_summer_is_nine_in_winter(berlin):
    asked = pd.DataFrame({"x": [APRIL, APRIL + pd.Timedelta(hours=1)]})
    assert berlin.predict(asked).ravel() == pytest.approx([100, 0], abs=1)


@pytest.mark.parametrize("zone", [BERLIN, "UTC", "America/Denver", "+05:30", "-07:00"])
def test_one_instant_reads_the_same_whatever_zone_names_it(berlin, zone):
    assert readings(APRIL.tz_convert(zone), berlin) == {NINE}


def test_a_bare_clock_is_local_and_unix_time_is_an_instant(berlin):
    assert readings(APRIL.tz_localize(None), berlin) == {NINE}
    for cell in APRIL.timestamp(), str(int(APRIL.timestamp())):
        assert matrix_from_rows([[cell]], berlin.schema).item() == NINE
        assert feature_matrix([[cell]], berlin.schema).item() == NINE


def test_every_holder_of_a_zone_gives_it_to_the_model():
    table = hours(BERLIN, days=2)
    moments = pd.DataFrame({"x": pd.Series(table["x"].dt.to_pydatetime(), dtype=object)})
    assert fitted(moments).schema.features[0].time_zones == (BERLIN,)
    schema, _ = learn(table.assign(y=range(48)).to_parquet())
    assert schema.features[0].time_zones == (BERLIN,)


def test_a_model_trained_without_zones_takes_the_clock_as_written():
    model, asked = fitted(hours(None)), pd.Timestamp("2024-04-10 09:00-07:00")
    assert readings(asked, model) == {NINE}
    assert matrix(column_file(["2024-04-10 07:00Z"]), model.schema, time_zone=BERLIN) == NINE
    assert model.predict([[asked.isoformat()]]).item() == pytest.approx(100, abs=1)


def test_a_model_that_records_no_clock_reads_offsets_in_utc(berlin):
    feature = Feature.model_validate({"name": "x", "kind": "date"})
    schema = type(berlin.schema)(task="regression", features=[feature], targets=[{"name": "y"}])
    assert {route().item() for route in each_route(APRIL, schema)} == {NINE - 7200}


def test_offsets_across_a_change_of_season_show_the_zone():
    model = fitted(hours(BERLIN, "2024-03-25", 10).astype(str))
    winter = pd.Timestamp("2025-01-10 09:00", tz=BERLIN).tz_convert("Asia/Tokyo")
    assert readings(winter, model) == {seconds(2025, 1, 10, 9)}


def test_one_seasons_offset_leaves_the_other_season_to_the_cell():
    model = fitted(hours(BERLIN).astype(str))
    assert "fit several time zones" in model.report.findings[0]
    assert readings(APRIL, model) == {NINE}
    assert readings(pd.Timestamp("2024-04-10 09:00", tz="Africa/Lagos"), model) == {NINE}
    assert readings(pd.Timestamp("2024-01-10 08:00Z"), model) == {seconds(2024, 1, 10, 9)}
    for route in each_route(APRIL.tz_convert("UTC"), model.schema):
        with pytest.raises(InputError, match="has no one local time"):
            route()
    content = column_file([APRIL.tz_convert("UTC")])
    assert matrix(content, model.schema, time_zone=BERLIN).item() == NINE
    told = fitted(hours(BERLIN).astype(str), time_zone=BERLIN)
    assert readings(APRIL.tz_convert("UTC"), told) == {NINE}


@pytest.mark.parametrize(
    ("other", "message", "in_utc"),
    [
        ("2024-01-10 09:00-05:00", "no one time zone has its offsets", 14),
        ("2024-01-10 09:00", "row 2, .* has no offset from UTC", 9),
    ],
)
def test_a_mix_of_clocks_is_refused_until_one_is_chosen(other, message, in_utc):
    content = column_file(["2024-01-10 09:00+01:00", other])
    with pytest.raises(InputError, match=message):
        learn(content)
    for zone, expected in ("local", [9, 9]), ("UTC", [8, in_utc]):
        found = learn(content, time_zone=zone)[1].features.ravel()
        assert (found % 86_400 / 3600).tolist() == expected


@pytest.mark.parametrize("zone", ["Berlin", "../etc/passwd", "/etc/localtime", "", "+25:00"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(InputError, match="give a time zone"):
        fitted(hours(None, days=1), time_zone=zone)


def test_a_time_of_day_follows_the_same_rules():
    for trained, expected in (["09:00", "10:00"], 9), (["09:00+01:00", "10:00+01:00"], 17):
        schema, examples = learn(column_file(trained))
        assert examples.features[0] == 9 * 3600
        assert matrix_from_rows([["09:00-07:00"]], schema).item() == expected * 3600
        asked = dt.time(9, tzinfo=dt.timezone(dt.timedelta(hours=-7)))
        assert feature_matrix([[asked]], schema).item() == expected * 3600


def test_the_hour_that_autumn_repeats_leaves_the_rows_in_order():
    stamps = pd.date_range("2024-10-27", periods=40, freq="15min", tz=BERLIN)
    _, examples = learn(pd.DataFrame({"x": stamps, "y": range(40)}).to_csv(index=False))
    assert (np.diff(examples.times) == 900).all()


@pytest.mark.parametrize("zone", [BERLIN, "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_random_instants_agree_with_the_standard_library(zone):
    instants = np.random.default_rng(0).integers(2 * 10**8, 2 * 10**9, 3000)
    schema, _ = learn(column_file(["2024-01-10", "2024-01-11"]), time_zone=zone)
    local = (dt.datetime.fromtimestamp(instant, ZoneInfo(zone)) for instant in instants.tolist())
    expected = [moment.replace(tzinfo=dt.UTC).timestamp() for moment in local]
    assert feature_matrix(instants[:, None], schema).ravel().tolist() == expected


def test_onnx_turns_unix_time_into_the_local_clock(berlin, tmp_path):
    berlin.to_onnx(path := tmp_path / "m.onnx")
    instants = seconds(2024, 3, 29) + 1800.0 * np.arange(200)[:, None]
    (answers,) = onnxruntime.InferenceSession(path).run(None, {"X": instants})
    assert answers == pytest.approx(berlin.predict(instants), abs=1e-3)
    with pytest.raises(InputError, match="float32 would round"):
        berlin.to_onnx(path, np.float32)
