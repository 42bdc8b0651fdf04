"""Imported models, against the libraries that made them."""

import json
import pickle
from random import Random

import lightgbm as lgb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost as xgb
from numpy.lib.recfunctions import append_fields
from scipy import sparse
from sklearn import ensemble, multioutput, tree

import manyleaf
from manyleaf import InputError, ManyleafError, ModelFileError, inspection
from manyleaf.model.export.onnx_model import to_onnx
from manyleaf.tables.rows import matrix_from_rows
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
        return source.predict(rows).reshape(np.shape(rows)[0], -1)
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
        (xgb.XGBRegressor(**XGB, objective="reg:expectileerror", expectile_alpha=0.2), "number"),
        (xgb.XGBRegressor(**XGB, objective="reg:logistic", base_score=1e-9), "share"),
        (xgb.XGBRegressor(**XGB, booster="dart", rate_drop=0.5), "number"),
        (xgb.XGBRegressor(**XGB, tree_method="exact", gamma=3e4), "number"),
        (xgb.XGBRegressor(**XGB, num_parallel_tree=3, subsample=0.5), "number"),
        (xgb.XGBClassifier(**XGB), "flag"),
        (xgb.XGBClassifier(**VECTOR), "flags"),
        (xgb.XGBClassifier(**XGB), "class"),
        (xgb.XGBClassifier(**VECTOR), "class"),
        (lgb.LGBMRegressor(**LGB), "huge"),
        (lgb.LGBMRegressor(**LGB, pred_early_stop=True, pred_early_stop_freq=1), "number"),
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
EXTRA_TREES = ensemble.ExtraTreesRegressor(
    2, max_depth=9, categorical_features="from_dtype", random_state=0
)


@pytest.mark.parametrize(
    ("source", "count"),
    [
        *((own, 12) for own in CATEGORICAL),
        *((own, 700) for own in CATEGORICAL[:2]),
        (
            tree.DecisionTreeRegressor(
                max_depth=6, categorical_features=["town", "size"], random_state=0
            ),
            200,
        ),
        (
            ensemble.RandomForestRegressor(
                2, max_depth=6, categorical_features="from_dtype", random_state=0
            ),
            12,
        ),
        (EXTRA_TREES, 12),
        (EXTRA_TREES, 700),
    ],
)
def test_categories_are_imported_by_name(source, count):
    frame, y = towns(count)
    model = manyleaf.import_models(source.fit(frame, y))
    check_agrees(model, frame.astype({"town": object}).iloc[:, ::-1], answers_of(source, frame))
    assert any(
        "town is " in (node.question or "") for node in inspection.describe_tree(model).nodes
    )


def onnx_answers(model, rows):
    session = onnxruntime.InferenceSession(to_onnx(model, np.float64).SerializeToString())
    return session.run(None, {"X": rows})[0]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (xgb.XGBRegressor(**XGB, enable_categorical=True, feature_types=["c", "q"]), {}),
        (CATEGORICAL[1], {"categorical_feature": [0]}),
        (
            ensemble.ExtraTreesRegressor(2, max_depth=6, categorical_features=[0], random_state=0),
            {},
        ),
    ],
)
def test_codes_that_are_negative_fractional_or_unseen_go_where_the_source_sends_them(
    source, options
):
    frame, y = towns(40, rows=1000)
    codes = np.column_stack([frame["town"].cat.codes.replace(-1, np.nan), frame["unit price"]])
    model = manyleaf.import_models(source.fit(codes, y, **options))
    codes[:300, 0] = np.resize([np.nan, -1, -0.5, -1e-60, 2.9999999999, 3.9, 41, 2000, 1e12], 300)
    check_agrees(model, codes, answers_of(source, codes))
    np.testing.assert_array_equal(model.predict(codes[1:2]), model.predict(codes)[1:2])
    if "category" not in model.schema.feature_kinds:
        np.testing.assert_allclose(onnx_answers(model, codes), model.predict(codes), atol=1e-5)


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


def test_an_estimator_that_has_lost_its_marker_says_what_is_assumed(tmp_path):
    rows, loaded = np.nan_to_num(X, nan=-999), xgb.XGBRegressor()
    source = xgb.XGBRegressor(**XGB, missing=-999).fit(rows, Y[:, 2])
    source.save_model(tmp_path / "marked.json")
    loaded.load_model(tmp_path / "marked.json")
    assert "NaN is assumed" in manyleaf.from_xgboost(loaded).report.findings[0]
    assert manyleaf.from_xgboost(loaded, missing=np.nan).report.findings == ()
    check_agrees(manyleaf.from_xgboost(loaded, missing=-999), rows, answers_of(source, rows))


def test_xgboosts_marker_comes_from_its_estimator_or_the_caller_and_is_a_float32():
    source = xgb.XGBRegressor(**XGB, missing=0.1).fit(np.nan_to_num(X, nan=0.1), Y[:, 2])
    rows, booster = np.nan_to_num(X, nan=float(np.float32(0.1))), source.get_booster()
    expected = answers_of(source, rows)
    for model in manyleaf.from_xgboost(source), manyleaf.from_xgboost(booster, missing=0.1):
        assert model.report.findings == ()
        check_agrees(model, rows, expected)
        assert np.isnan(matrix_from_rows(rows.tolist(), model.schema)).sum() == np.isnan(X).sum()
        np.testing.assert_allclose(onnx_answers(model, rows), model.predict(rows), rtol=1e-5)
    assert "NaN is assumed" in manyleaf.from_xgboost(booster).report.findings[0]
    with pytest.raises(InputError, match=r"the estimator's is 0\.1"):
        manyleaf.from_xgboost(source, missing=-999)
    with pytest.raises(InputError, match="only for XGBoost"):
        manyleaf.from_sklearn(tree.DecisionTreeRegressor(max_depth=1).fit(X, Y), missing=-999)


def test_a_label_that_xgboost_never_saw_set_is_imported():
    source = xgb.XGBClassifier(**XGB).fit(X, TARGETS["flags"] * [1, 0, 1])
    check_agrees(manyleaf.from_xgboost(source), X, answers_of(source, X))


@pytest.mark.parametrize("missing", [np.nan, -999])
def test_the_absent_cells_of_a_sparse_matrix_are_missing_to_xgboost_alone(missing):
    rows = sparse.csr_matrix(np.nan_to_num(X))
    rows.data[::7] = 0
    boosted = xgb.XGBRegressor(**XGB, missing=missing).fit(rows, Y[:, 2])
    light = lgb.LGBMRegressor(**LGB).fit(rows, Y[:, 2])
    for source in boosted, light:
        model = manyleaf.import_models(source)
        for form in rows, rows.tocsc(), rows.toarray():
            check_agrees(model, form, answers_of(source, form))
    model = manyleaf.import_models(boosted)
    gapped = np.where(np.nan_to_num(X) == 0, np.nan, rows.toarray())
    np.testing.assert_allclose(model.shap_values(rows), model.shap_values(gapped))
    assert repr(model.explain(rows[:30])) == repr(model.explain(gapped[:30]))
    if np.isnan(missing):
        with pytest.raises(InputError, match="absent cells"):
            manyleaf.import_models([boosted, light]).predict(rows)


def test_an_array_of_large_integers_is_rounded_as_lightgbm_rounds_it():
    rows = 2**26 + np.arange(400)[:, None]
    light = lgb.LGBMRegressor(**LGB, min_child_samples=1).fit(rows, np.arange(400) // 8 % 2)
    model = manyleaf.from_lightgbm(light)
    for form in rows, rows.tolist(), rows.astype(float), pd.DataFrame(rows):
        check_agrees(model, form, answers_of(light, form))
    binned = ensemble.HistGradientBoostingRegressor(max_iter=1).fit(rows, rows[:, 0])
    with pytest.raises(InputError, match="float32 or float64"):
        manyleaf.import_models([light, binned]).predict(rows)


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
    ("suffix", "old", "new", "named"),
    [
        (".json", '"split_type":[0', '"split_type":[2', "split_type"),
        (".json", '"split_type"', '"slopes":[],"split_type"', "slopes"),
        (".json", '"tree_info"', '"tree_scales":[],"tree_info"', "tree_scales"),
        (".json", '"num_class"', '"shift":"1","num_class"', "shift"),
        (".json", '"name":"gbtree"', '"name":"oblique"', "oblique"),
        (".txt", "version=v4", "version=v5", "v5"),
        (".txt", "label_index=", "shift=1\nlabel_index=", "shift"),
        (".txt", "shrinkage=", "slopes=1\nshrinkage=", "slopes"),
        (".txt", "decision_type=", "decision_type=16 ", "decision_type"),
        (".txt", "objective=regression", "objective=regression cube", "cube"),
    ],
)
def test_a_field_that_is_not_known_is_refused_by_name(files, suffix, old, new, named):
    text = next(path for path in files if path.suffix == suffix).read_text()
    with pytest.raises(InputError, match=f"{named}.* not known here"):
        manyleaf.import_models(text.replace(old, new, 1).encode())


def test_a_node_of_scikit_learn_that_is_not_known_is_refused():
    single = tree.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    single.tree_.split_kind[0] = 3
    binned = ensemble.HistGradientBoostingRegressor(max_iter=1).fit(X, Y[:, 0])
    (first,) = binned._predictors[0]
    first.nodes = append_fields(first.nodes, "slope", first.nodes["value"], usemask=False)
    for source, named in (single, "split_kind"), (binned, "slope"):
        with pytest.raises(InputError, match=f"{named}.* not known here"):
            manyleaf.from_sklearn(source)


class ClippedTree(tree.DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X).clip(0, 0.5)


class TreeWithNewSetting(tree.DecisionTreeRegressor):
    def __init__(self, smoothing=0):
        super().__init__()
        self.smoothing = smoothing


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (xgb.XGBRegressor(n_estimators=1, booster="gblinear"), "gblinear"),
        (xgb.XGBClassifier(**XGB, objective="binary:hinge"), "binary:hinge"),
        (
            xgb.XGBRegressor(**XGB, objective="reg:expectileerror", expectile_alpha=[0.2, 0.8]),
            "several levels",
        ),
        (lgb.LGBMClassifier(**LGB, pred_early_stop=True), "pred_early_stop"),
        (lgb.LGBMClassifier(**LGB, pred_shrink=2), "pred_shrink"),
        (ClippedTree(), "predicts in its own way"),
        (TreeWithNewSetting(smoothing=1), "smoothing"),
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
