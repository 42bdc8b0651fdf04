"""An import reads the frames of its source as the source does."""

import json
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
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


@pytest.mark.parametrize("codes", [3, 4, 6])
def test_categories_are_not_given_to_another_column(codes):
    frame = pd.DataFrame({"o o": pd.Categorical(K + 1), "i": np.arange(len(K)) % codes})
    source = SOURCES["lightgbm"]().fit(frame, y, categorical_feature=["i"])
    with pytest.raises(InputError, match="does not say which are which"):
        import_models(source)
    check_agrees(
        import_models(source, category_columns=["o o"]), frame, source.predict(frame)[:, None]
    )
    with pytest.raises(InputError, match="category_columns does not fit"):
        import_models(source, category_columns=["o o", "i"])


def test_the_same_file_from_two_kinds_of_frame_is_refused_until_the_columns_are_named():
    first, second = np.arange(len(K)) % 12, K
    months = partial(pd.Categorical.from_codes, categories=range(1, 13))
    usual = pd.DataFrame({"a": months(first), "b": second})
    swapped = pd.DataFrame({"a": first, "b": months(second)})
    sources = [
        SOURCES["lightgbm"]().fit(frame, y + first % 3, categorical_feature=chosen)
        for frame, chosen in [(usual, "auto"), (swapped, ["a"])]
    ]
    assert len({source.booster_.model_to_string() for source in sources}) == 1
    for source, frame, column in zip(sources, (usual, swapped), "ab", strict=True):
        with pytest.raises(InputError, match='was not set, they are "a"'):
            import_models(source)
        model = import_models(source, category_columns=column)
        check_agrees(model, frame.astype(int), source.predict(frame)[:, None])


def test_a_booster_that_kept_its_dataset_shows_whether_lightgbm_chose_the_columns():
    frame = pd.DataFrame({"store": pd.Categorical(K * 10), "count": np.arange(len(K)) % 4})
    train = partial(lgb.train, {"verbose": -1}, num_boost_round=3, keep_training_booster=True)
    booster = train(lgb.Dataset(frame, y))
    check_agrees(import_models(booster), frame.astype(int), booster.predict(frame)[:, None])
    with pytest.raises(InputError, match="does not say which are which"):
        import_models(train(lgb.Dataset(frame, y, categorical_feature=["count"])))


def test_a_wrong_assumption_about_lightgbms_words_is_stated_and_refuses_the_frame():
    left_out = pd.Categorical.from_codes(K, list("wxyz"))
    frame = pd.DataFrame({"o": left_out, "i": np.arange(len(K)) % 4})
    model = import_models(SOURCES["lightgbm"]().fit(frame, y, categorical_feature=["i"]))
    assert '"i" are assumed' in model.report.findings[0]
    with pytest.raises(InputError, match=r'"o".*category_columns'):
        model.predict(frame)


def test_lightgbms_category_columns_are_found_where_no_other_column_fits():
    count, share = np.arange(len(K)) % 5, (X[:, 1] - X[:, 1].min()) / np.ptp(X[:, 1])
    columns = {
        "share": share,  # From 0 to 1, but split at fractions.
        "count": count,  # Too large for the sizes.
        "size": pd.Categorical(K + 1),
        "city": pd.Categorical.from_codes(count, list("vwxyz")),
        "flag": K % 2,  # Too late for the sizes.
        "day": pd.Categorical(count),
    }
    assert imported(SOURCES["lightgbm"](), pd.DataFrame(columns))


@pytest.mark.parametrize("has_gaps", [False, True])
def test_ordered_categories_are_compared_as_lightgbm_does(has_gaps):
    codes = np.where(has_gaps & (X[:, 1] > 1), -1, K)
    sizes = pd.Categorical.from_codes(codes, ["S", "M", "L", "XL"], ordered=True)
    source = SOURCES["lightgbm"]().fit(pd.DataFrame({"size": sizes}), y)
    asked = pd.DataFrame({"size": pd.Categorical(["S", "M", "L", "XL", "XXL", None])})
    check_agrees(
        import_models(source, category_columns="size"), asked, source.predict(asked)[:, None]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_xgboosts_unsigned_categories_keep_their_values(dtype):
    values = np.array([1, np.iinfo(dtype).max, 3, 4], dtype)
    assert imported(SOURCES["xgboost"](), pd.DataFrame({"c": pd.Categorical(values[K])}))


def test_xgboosts_marker_hides_the_category_with_that_code():
    codes = np.where(X[:, 1] > 1, -1, K)
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, list("wxyz"))})
    assert imported(SOURCES["xgboost"](missing=1), frame)


def test_none_as_a_category_of_scikit_learn_is_refused():
    frame = pl.DataFrame({"c": pl.Series(["w", "x", None, "z"], dtype=pl.Categorical)[K]})
    with pytest.raises(InputError, match="the category None"):
        import_models(SOURCES["sklearn"]().fit(frame, y))


@pytest.mark.parametrize(
    ("library", "code"), [("xgboost", -1), ("xgboost", 2000), ("lightgbm", 2.5)]
)
def test_categories_that_are_their_own_codes_refuse_a_code_read_otherwise(library, code):
    source = SOURCES[library]()
    model = imported(source, pd.DataFrame({"a": X[:, 0], "c": pd.Categorical(K)}))
    check_agrees(model, np.c_[X[:, 0], K], source.predict(np.c_[X[:, 0], K])[:, None])
    with pytest.raises(InputError, match="own codes"):
        model.predict([[0.5, 1], [0.5, code]])
    with pytest.raises(InputError, match="own codes"):
        matrix_from_rows([[None, 1], [0.5, code]], model.schema)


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
