"""An import reads the frames of its source as the source does."""

import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble, multioutput

from manyleaf import InputError, import_models
from manyleaf.tables.rows import matrix_from_rows
from tests.model.test_imports import LGB, XGB, check_agrees

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
random = np.random.default_rng(0)
X, K = random.normal(size=(400, 3)), random.integers(0, 4, 400)
y = X[:, 0] + 2 * X[:, 1] + np.array([3, -4, 0, 7])[K]
SOURCES = {
    "lightgbm": lambda **more: lgb.LGBMRegressor(**LGB, **more),
    "xgboost": lambda **more: xgb.XGBRegressor(**XGB, enable_categorical=True, **more),
    "sklearn": lambda: ensemble.HistGradientBoostingRegressor(max_iter=8),
}
each_source = pytest.mark.parametrize("library", SOURCES)


def imported(source, frame):
    model = import_models(source.fit(frame, y))
    check_agrees(model, frame, source.predict(frame)[:, None])
    return model


def test_features_with_like_names_stay_apart():
    frame = pd.DataFrame(X, columns=["lag_1_1", "lag_11", "Lag11"])
    sources = {name: SOURCES["lightgbm"]().fit(frame[[name]], y) for name in frame}
    expected = np.column_stack([own.predict(frame[[name]]) for name, own in sources.items()])
    check_agrees(import_models(sources), frame, expected)


@pytest.mark.parametrize("codes", [3, 6])
def test_categories_are_not_given_to_another_column(codes):
    frame = pd.DataFrame({"o": pd.Categorical(K + 1), "i": random.integers(0, codes, len(K))})
    with pytest.raises(InputError, match="does not say which are which"):
        import_models(SOURCES["lightgbm"]().fit(frame, y, categorical_feature=["i"]))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("categories", [list("wxyz"), [1, 2, 3, 4]])
def test_a_librarys_codes_are_refused(library, categories):
    frame = pd.DataFrame({"a": X[:, 0], "c": pd.Categorical.from_codes(K, categories)})
    model, codes = imported(SOURCES[library](), frame), np.c_[X[:, 0], K]
    for rows in codes, codes.tolist():
        with pytest.raises(InputError, match="own codes"):
            model.predict(rows)
        with pytest.raises(InputError, match="own codes"):
            matrix_from_rows(rows, model.schema)
    assert matrix_from_rows(codes, model.schema, ["a", "c"]).shape == codes.shape


@each_source
def test_labels_that_are_numbers_may_be_in_any_order(library):
    assert imported(SOURCES[library](), pd.DataFrame(X)[[2, 0, 1]])


@pytest.mark.parametrize(
    "labels", [["Unnamed: 0", "a", "b"], pd.MultiIndex.from_product([["x"], list("abc")])]
)
def test_odd_labels(labels):
    assert imported(SOURCES["xgboost"](), pd.DataFrame(X, columns=labels))


@pytest.mark.parametrize("library", ["lightgbm", "sklearn"])
def test_categories_of_float32(library):
    frame = pd.DataFrame({"c": pd.Categorical(np.float32([0.1, 0.2, 0.3, 0.7])[K])})
    assert imported(SOURCES[library](), frame)


def test_another_spelling_is_another_category():
    frame, source = (
        pd.DataFrame({"c": pd.Categorical.from_codes(K, list("wxyz"))}),
        SOURCES["lightgbm"](),
    )
    model, odd = imported(source, frame), pd.DataFrame({"c": pd.Categorical(["W", "x.", "z"])})
    check_agrees(model, odd, source.predict(odd)[:, None])


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_booleans_are_numbers_in_any_form(missing):
    frame = pd.DataFrame({"a": X[:, 0], "flag": K == 3})
    model = imported(SOURCES["xgboost"](missing=missing), frame)
    expected = np.c_[X[:, 0], np.where(missing == (K == 3), np.nan, K == 3)]
    for form in frame, frame.astype({"flag": str}):
        rows = form.to_numpy(object).tolist()
        np.testing.assert_array_equal(matrix_from_rows(rows, model.schema), expected)
        np.testing.assert_array_equal(model.predict(form), model.predict(frame))


def test_the_dump_has_the_marker(tmp_path):
    imported(SOURCES["xgboost"](missing=-999), X).to_json(tmp_path / "trees.json")
    assert json.loads((tmp_path / "trees.json").read_text())["missing"] == ["-999"]


def test_odd_classifiers():
    words = np.where(K > 1, "yes", "no")
    source = lgb.LGBMClassifier(objective="cross_entropy", **LGB).fit(X, words)
    check_agrees(import_models(source), X, source.predict_proba(X))
    with pytest.raises(InputError, match="empty name"):
        import_models(lgb.LGBMClassifier(**LGB).fit(X, np.where(K > 1, "yes", "")))
    both = multioutput.MultiOutputClassifier(lgb.LGBMClassifier(**LGB))
    with pytest.raises(InputError, match=r"only one class.*leave that target out"):
        import_models(both.fit(X, np.c_[K % 2, K * 0]))
