import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from manyleaf import ManyleafClassifier, ManyleafRegressor, Model
from tests.tables.saving import learn, saved

SIZES = ["XS", "S", "M", "L", "XL", "XXL"]
PRICES = {"XS": 0.0, "S": 10.0, "M": 20.0, "XL": 40.0}
SEEN = list(PRICES) * 40
PANDAS = pd.DataFrame({"size": pd.Categorical(SEEN, SIZES, ordered=True)})
POLARS = pl.DataFrame({"size": pl.Series(SEEN, dtype=pl.Enum(SIZES))})


@pytest.mark.parametrize(
    ("table", "preset"), [(PANDAS, "auto"), (POLARS, "plain"), (pa.table(PANDAS), "plain")]
)
def test_a_level_that_training_lacks_lies_between_its_neighbours(table, preset):
    fitted = ManyleafRegressor(preset=preset).fit(table, [PRICES[size] for size in SEEN])
    model = Model.from_bytes(fitted.model_.to_bytes())
    answers = dict(zip(SIZES, model.predict([[size] for size in SIZES]).ravel(), strict=True))
    assert [answers[size] for size in PRICES] == pytest.approx(list(PRICES.values()), abs=0.5)
    assert 24 < answers["L"] < 36
    assert answers["XXL"] == answers["XL"]


def test_files_keep_the_order():
    with_target = POLARS.with_row_index("y")
    files = [saved(with_target, writer) for writer in ("write_parquet", "write_ipc")]
    for content in *files, PANDAS.assign(y=range(160)).to_parquet(row_group_size=7):
        (feature,) = learn(content)[0].features
        assert (list(feature.categories), feature.ordered) == (SIZES, True)


def test_bands_keep_their_order_and_ordered_numbers_are_numbers():
    ages = np.tile([5, 15, 150], 20)
    grades = pd.Categorical(ages, [5, 10, 15, 150], ordered=True)
    table = pd.DataFrame({"band": pd.cut(ages, [0, 9, 20, 100, 200]), "grade": grades})
    fitted = ManyleafClassifier(preset="plain", n_estimators=2).fit(table, pd.Series(grades))
    band, grade = fitted.model_.schema.features
    assert band.categories == ("(0, 9]", "(9, 20]", "(20, 100]", "(100, 200]")
    assert grade.kind == "number"
    assert fitted.classes_.tolist() == [5, 15, 150]


def test_levels_that_are_all_seen_can_still_be_split_as_a_set():
    sizes = pl.Series("size", SIZES * 30, pl.Enum(SIZES))
    odd = sizes.to_physical().to_numpy() % 2 * 1.0
    stump = ManyleafRegressor(preset="plain", n_estimators=1, max_depth=1, learning_rate=1)
    assert stump.fit(sizes.to_frame(), odd).predict(sizes.to_frame()) == pytest.approx(
        odd, abs=0.05
    )


def test_a_split_on_levels_is_exported_by_their_names(tmp_path):
    stump = ManyleafRegressor(preset="plain", n_estimators=1, max_depth=1)
    stump.fit(POLARS, [size in ("M", "XL") for size in SEEN]).model_.to_json(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["trees"][0]["nodes"][0]["in"] == SIZES[:2]
