"""Imported models, against the libraries that made them."""

import json
import pickle
from random import Random

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble, multioutput, tree

import manyleaf
from manyleaf import InputError, ManyleafError, ModelFileError, inspection
from tests import problems

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
X, Y = problems.make(rows=500)
TARGETS = {
    "number": Y[:, 2],
    "huge": Y[:, 1] + 1e9,
    "numbers": Y,
    "count": abs(Y[:, 1] - 5).round(),
    "share": 1 / (1 + np.exp(5 - Y[:, 1])),
    "flag": (Y[:, 1] > 5).astype(int),
    "flags": (np.median(Y, axis=0) < Y).astype(int),
    "class": problems.make("multiclass", rows=500)[1],
    "word": np.array(["low", "mid", "high"])[problems.make("multiclass", rows=500)[1]],
    "classes": problems.make("several_multiclass", rows=500)[1],
}
XGB, LGB = {"n_estimators": 8, "n_jobs": 1}, {"n_estimators": 8, "n_jobs": 1, "verbose": -1}
VECTOR = XGB | {"multi_strategy": "multi_output_tree"}


def probes(model, has_gaps=True):
    """Training rows, and rows on each threshold and next to it, in either precision."""
    random, rows = (
        np.random.default_rng(0),
        np.repeat(X if has_gaps else np.nan_to_num(X), 4, axis=0),
    )
    nodes = {
        name: np.concatenate([p.trees.arrays[name] for p in model.parts])
        for name in ("feature", "threshold")
    }
    for feature in range(X.shape[1]):
        own = nodes["threshold"][(nodes["feature"] == feature) & (abs(nodes["threshold"]) < 1e30)]
        near = [
            np.nextafter(own.astype(t), t(side))
            for t in (np.float32, np.float64)
            for side in (-np.inf, np.inf)
        ]
        values = np.concatenate(
            [own, own.astype(np.float32), *near, [0, np.nan if has_gaps else 0]]
        )
        rows[500:, feature] = random.choice(values, len(rows) - 500)
    return rows


def answers_of(source, rows):
    if not hasattr(source, "predict_proba"):
        return source.predict(rows).reshape(len(rows), -1)
    found = source.predict_proba(rows)
    return np.hstack(found) if isinstance(found, list) else found


def check_agrees(model, rows, expected):
    # A source that answers in float32 has lost the digits of a large offset.
    spread = np.ptp(expected, axis=0) + 1e-6 + 1e6 * np.spacing(abs(expected).max(axis=0))
    np.testing.assert_allclose((model.predict(rows) - expected) / spread, 0, atol=2e-5)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (xgb.XGBRegressor(**XGB), "number"),
        (xgb.XGBRegressor(**XGB), "numbers"),
        (xgb.XGBRegressor(**VECTOR), "numbers"),
        (xgb.XGBRegressor(**XGB, objective="count:poisson"), "count"),
        (xgb.XGBRegressor(**XGB, objective="reg:logistic"), "share"),
        (xgb.XGBRegressor(**XGB, objective="binary:logitraw"), "flag"),
        (xgb.XGBRegressor(**XGB, objective="survival:cox"), "share"),
        (
            xgb.XGBRegressor(**XGB, objective="reg:quantileerror", quantile_alpha=[0.49, 0.51]),
            "number",
        ),
        (xgb.XGBRegressor(**XGB, booster="dart", rate_drop=0.5), "number"),
        (xgb.XGBRegressor(**XGB, tree_method="exact", gamma=3e4), "number"),
        (xgb.XGBRegressor(**XGB, num_parallel_tree=3, subsample=0.5), "number"),
        (xgb.XGBClassifier(**XGB), "flag"),
        (xgb.XGBClassifier(**VECTOR), "flags"),
        (xgb.XGBClassifier(**XGB), "class"),
        (xgb.XGBClassifier(**VECTOR), "class"),
        (lgb.LGBMRegressor(**LGB), "huge"),
        (lgb.LGBMRegressor(**LGB, use_missing=False), "number"),
        (lgb.LGBMRegressor(**LGB, min_child_samples=999), "number"),
        (lgb.LGBMRegressor(**LGB, objective="tweedie"), "count"),
        (lgb.LGBMRegressor(**LGB, objective="cross_entropy"), "share"),
        (lgb.LGBMRegressor(**LGB, boosting_type="rf", colsample_bytree=0.5), "number"),
        (lgb.LGBMClassifier(**LGB, sigmoid=0.7), "flag"),
        (lgb.LGBMClassifier(**LGB), "word"),
        (lgb.LGBMClassifier(**LGB, objective="multiclassova"), "class"),
        (tree.DecisionTreeRegressor(), "huge"),
        (ensemble.RandomForestRegressor(4), "numbers"),
        (ensemble.ExtraTreesClassifier(4), "word"),
        (ensemble.RandomForestClassifier(4), "classes"),
        (ensemble.GradientBoostingRegressor(n_estimators=5, loss="huber"), "number"),
        (ensemble.GradientBoostingClassifier(n_estimators=5, loss="exponential"), "flag"),
        (ensemble.GradientBoostingClassifier(n_estimators=5), "word"),
        (ensemble.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), "count"),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), "word"),
        (multioutput.MultiOutputRegressor(lgb.LGBMRegressor(**LGB)), "numbers"),
        (multioutput.MultiOutputClassifier(lgb.LGBMClassifier(**LGB)), "classes"),
    ],
    ids=lambda own: own if isinstance(own, str) else type(own).__name__,
)
def test_an_import_agrees_with_its_source_on_gaps_and_thresholds(source, target):
    has_gaps = not type(source).__name__.startswith("GradientBoosting")
    model = manyleaf.import_models(source.fit(X if has_gaps else np.nan_to_num(X), TARGETS[target]))
    for dtype in (np.float64, np.float32):
        rows = probes(model, has_gaps).astype(dtype)
        check_agrees(model, rows, answers_of(source, rows))
    if target == "word":
        assert model.schema.labels(model.predict(rows[:20])) == source.predict(rows[:20]).tolist()


def towns(count, seed=0, rows=4000):
    random = np.random.default_rng(seed)
    town, size = random.integers(count, size=rows), random.choice([30, 10, 20], rows)
    names = np.array(["NA", *(f"t{code * 7 % 1000}" for code in range(1, count))])
    frame = pd.DataFrame(
        {
            "unit price": random.normal(size=rows),
            "town": pd.Categorical(names[town], names),
            "is new": random.random(rows) < 0.5,
            "size": pd.Categorical(size),
        }
    )
    frame.loc[::9, "town"] = None
    return frame, np.sin(town * 3.0) * 3 + (size == 20) + frame["unit price"] * frame["is new"]


CATEGORICAL = [
    xgb.XGBRegressor(**XGB, enable_categorical=True),
    lgb.LGBMRegressor(**LGB, min_data_per_group=1, cat_smooth=0, min_child_samples=2, max_bin=999),
    ensemble.HistGradientBoostingRegressor(max_iter=5),
]


@pytest.mark.parametrize(
    ("source", "count"),
    [*((own, 12) for own in CATEGORICAL), *((own, 700) for own in CATEGORICAL[:2])],
)
def test_categories_are_imported_by_name(source, count):
    frame, y = towns(count)
    model = manyleaf.import_models(source.fit(frame, y))
    check_agrees(model, frame.astype({"town": object}).iloc[:, ::-1], answers_of(source, frame))
    assert any(
        "town is " in (node.question or "") for node in inspection.describe_tree(model).nodes
    )


def test_codes_that_are_negative_fractional_or_unseen_go_where_lightgbm_sends_them():
    frame, y = towns(40)
    codes = np.column_stack([frame["town"].cat.codes, frame["unit price"]])
    source = CATEGORICAL[1].fit(codes, y, categorical_feature=[0])
    codes[:6, 0] = [np.nan, -1, 3.9, 41, 5000, 1e12]
    check_agrees(manyleaf.from_lightgbm(source), codes, answers_of(source, codes))


def test_models_with_their_own_features_and_categories_merge_into_one():
    (few, y), (many, z) = towns(5), towns(9, seed=1)
    first = lgb.LGBMRegressor(**LGB).fit(few.iloc[:, :2], y)
    second = xgb.XGBClassifier(**XGB, enable_categorical=True).fit(many.iloc[:, ::-1], z > 0)
    model = manyleaf.import_models({"spend": first, "bought": second})
    assert (model.schema.outputs, len(model.schema.features)) == (("spend", "bought"), 4)
    expected = [first.predict(many.iloc[:, :2]), second.predict_proba(many.iloc[:, ::-1])[:, 1]]
    check_agrees(model, many, np.column_stack(expected))


def test_a_large_forest_with_thresholds_of_its_own_agrees_in_any_batch():
    rows, targets = problems.make(rows=9000, features=3)
    source = ensemble.ExtraTreesRegressor(8, random_state=0).fit(rows[:, 1:], targets)
    model, new = (
        manyleaf.from_sklearn(source),
        np.tile(problems.make(features=3, seed=1)[0][:, 1:], (50, 1)),
    )
    check_agrees(model, new, source.predict(new))
    np.testing.assert_array_equal(model.predict(new[:3]), model.predict(new)[-300:-297])


def test_xgboosts_marker_for_missing_values_is_kept():
    marked = np.nan_to_num(X, nan=-999)
    source = xgb.XGBRegressor(**XGB, missing=-999).fit(marked, Y[:, 2])
    check_agrees(manyleaf.from_xgboost(source), marked, answers_of(source, marked))


def test_shap_values_are_those_of_the_source():
    theirs = lgb.LGBMRegressor(**LGB).fit(X, Y[:, 1])
    ours = manyleaf.from_lightgbm(theirs).shap_values(X)[..., 0]
    np.testing.assert_allclose(ours, theirs.predict(X, pred_contrib=True), atol=1e-6)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Of models that stopped early, with their answers."""
    folder, found = tmp_path_factory.mktemp("foreign"), {}
    rows, valid = (X[:300], Y[:300, 1]), [(X[300:], Y[300:, 1])]
    booster = xgb.XGBRegressor(learning_rate=0.9, early_stopping_rounds=3).fit(
        *rows, eval_set=valid, verbose=False
    )
    light = lgb.LGBMRegressor(learning_rate=0.9, verbose=-1).fit(
        *rows, eval_set=valid, callbacks=[lgb.early_stopping(3, verbose=False)]
    )
    for name, source in (("m.json", booster), ("m.ubj", booster), ("m.txt", light)):
        getattr(source, "booster_", source).save_model(folder / name)
        found[folder / name] = answers_of(source, X)
        check_agrees(manyleaf.import_models(source), X, found[folder / name])
    return found


def test_files_are_read_with_their_best_round_and_as_windows_saves_them(files):
    for path, expected in files.items():
        check_agrees(manyleaf.import_models(path), X, expected)
    text = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    check_agrees(manyleaf.import_models(text), X, expected)


def test_a_damaged_file_is_refused_or_safe(files):
    random, refused = Random(0), 0
    for path in [*files] * 100:
        data = bytearray(path.read_bytes())
        place = random.randrange(len(data) // 2)
        data[place : place + random.choice([1, 1, len(data)])] = random.choice(
            [b"9", b"-", b"\xff", b"0"]
        )
        try:
            assert np.isfinite(manyleaf.import_models(data).predict(X[:5])).all()
        except ManyleafError:
            refused += 1
    assert 100 < refused < 300


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (xgb.XGBRegressor(n_estimators=1, booster="gblinear"), "gblinear"),
        (xgb.XGBClassifier(**XGB, objective="binary:hinge"), "binary:hinge"),
        (lgb.LGBMRegressor(**LGB, linear_tree=True), "linear_tree"),
        (lgb.LGBMRegressor(**LGB, zero_as_missing=True), "zero_as_missing"),
        (lgb.LGBMRegressor(**LGB, reg_sqrt=True), "reg_sqrt"),
        (ensemble.AdaBoostRegressor(n_estimators=2), "AdaBoostRegressor"),
        (
            ensemble.GradientBoostingRegressor(n_estimators=2, init=tree.DecisionTreeRegressor()),
            "starts from",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(source, named):
    with pytest.raises(InputError, match=f"{named}.* cannot be imported exactly"):
        manyleaf.import_models(source.fit(np.nan_to_num(X), TARGETS["flag"]))


def test_other_mistakes_are_named(files):
    frame, y = towns(5)
    frame["town"] = frame["town"].cat.as_ordered()
    with pytest.raises(InputError, match="unordered"):
        manyleaf.from_lightgbm(lgb.LGBMRegressor(**LGB).fit(frame, y))
    with pytest.raises(ModelFileError, match=r"model 2: .*pickle"):
        manyleaf.import_models([next(iter(files)), pickle.dumps(1)])
    with pytest.raises(InputError, match="3 targets"):
        manyleaf.import_models(list(files), ["a"])
    with pytest.raises(InputError, match="not fitted"):
        manyleaf.from_xgboost(xgb.XGBRegressor())
    document = json.loads(next(iter(files)).read_bytes())
    old = {
        "learner": document["learner"] | {"feature_names": ["a"], "feature_types": ["c"]},
        "version": [2, 1, 4],
    }
    with pytest.raises(InputError, match=r"before 3\.1"):
        manyleaf.from_xgboost(json.dumps(old).encode())
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][1] = 0
    with pytest.raises(ModelFileError, match="two parents"):
        manyleaf.from_xgboost(json.dumps(document).encode())
