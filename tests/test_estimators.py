import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from manyleaf import InputError, ManyleafClassifier, ManyleafRegressor
from tests import problems


@pytest.mark.parametrize("columns", [0, slice(1), slice(3)])
def test_predictions_have_the_shape_of_the_targets(columns):
    X, Y = problems.make()
    estimator = ManyleafRegressor().fit(X, Y[:, columns])
    assert estimator.predict(X).shape == Y[:, columns].shape
    assert estimator.model_.predict(X).ndim == 2
    assert estimator.score(X, Y[:, columns]) > 0.9


@pytest.mark.parametrize("classes", [["no", "yes"], [2, 4], [False, True], ["a", "b", "c"]])
def test_classes_keep_their_values(classes):
    X = np.arange(len(classes)).repeat(40)[:, None]
    y = np.array(classes).repeat(40)
    estimator = ManyleafClassifier().fit(X, y)
    probabilities = estimator.predict_proba(X)
    assert estimator.classes_.tolist() == classes
    assert probabilities.shape == (len(y), len(classes))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(estimator.predict(X), y, strict=True)


def test_a_matrix_of_labels_gets_a_probability_for_each():
    X, Y = problems.make("multilabel", outputs=5)
    estimator = ManyleafClassifier().fit(X, Y)
    np.testing.assert_array_equal(estimator.predict(X), estimator.predict_proba(X) > 0.5)
    assert np.mean(estimator.predict(X) == Y) > 0.9


def test_frames_are_matched_by_name():
    X, Y = problems.make(features=3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    estimator = ManyleafRegressor().fit(frame, pd.DataFrame(Y, columns=["x", "y", "z"]))
    assert estimator.feature_names_in_.tolist() == ["a", "b", "c"]
    assert estimator.model_.schema.outputs == ("x", "y", "z")
    np.testing.assert_array_equal(estimator.predict(frame[["c", "a", "b"]]), estimator.predict(X))


def test_fit_leaves_its_inputs_alone():
    X, Y = problems.make()
    Y = np.asfortranarray(Y)
    before = X.copy(), Y.copy()
    ManyleafRegressor().fit(X, Y)
    np.testing.assert_array_equal(X, before[0])
    np.testing.assert_array_equal(Y, before[1])


def test_it_works_in_a_search_and_survives_pickle():
    X, Y = problems.make()
    pipeline = make_pipeline(StandardScaler(), ManyleafRegressor(preset="plain"))
    search = GridSearchCV(pipeline, {"manyleafregressor__n_estimators": np.array([1, 50])}, cv=2)
    best = search.fit(X, Y).best_estimator_
    assert clone(best[-1]).get_params()["n_estimators"] == 50
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))


def test_misuse_is_named():
    X, Y = problems.make()
    with pytest.raises(InputError, match="did you mean 'max_depth'"):
        ManyleafRegressor(maxdepth=3)
    with pytest.raises(NotFittedError):
        ManyleafRegressor().predict(X)
    with pytest.raises(InputError, match="eval_set must be"):
        ManyleafRegressor().fit(X, Y, eval_set=[(X, Y), (X, Y)])
    with pytest.raises(InputError, match=r"eval_set: .*6"):
        ManyleafRegressor().fit(X, Y, eval_set=(X[:, :2], Y))


@pytest.mark.parametrize(
    "classes", [[2**63 + 1, 2**63 + 3], [5, 2**63 + 1, 2**63 + 3], [5, 2**62, 2**62 + 1]]
)
def test_classes_too_large_for_floats_stay_apart(classes):
    X = np.arange(len(classes)).repeat(40)[:, None]
    y = np.array(classes, np.uint64).repeat(40)
    assert ManyleafClassifier(preset="plain").fit(X, y).predict(X).tolist() == y.tolist()


@parametrize_with_checks(
    [
        kind(preset=preset)
        for kind in (ManyleafRegressor, ManyleafClassifier)
        for preset in ("auto", "plain")
    ]
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


def test_a_patience_turns_early_stopping_on_under_plain():
    report = problems.fit(*problems.make(), n_iter_no_change=2, learning_rate=1).report
    assert (report.held_out, report.rounds < 20) == ("random", True)


def quick(task, **params):
    kind = ManyleafRegressor if task == "regression" else ManyleafClassifier
    return kind(preset="plain", n_estimators=10, **params)


def expected_score(task, Y, predicted, weights):
    """From scikit-learn's metrics, on the cells that are not NaN."""
    known = ~np.isnan(Y)
    if task == "regression":
        columns = zip(Y.T, predicted.T, known.T, strict=True)
        return np.mean([r2_score(y[at], p[at], sample_weight=weights[at]) for y, p, at in columns])
    rows, is_right = known.any(axis=1), ((predicted == Y) | ~known).all(axis=1)
    return np.average(is_right[rows], weights=weights[rows])


@pytest.mark.parametrize("task", ["regression", "multilabel", "multiclass", "several_multiclass"])
@pytest.mark.parametrize("library", [pd, pl])
def test_score_matches_targets_by_name_and_skips_blank_cells(task, library):
    X, Y = problems.make(task)
    Y, random = Y.reshape(len(Y), -1).astype(float), np.random.default_rng(0)
    names, weights = list("abc")[: Y.shape[1]], random.integers(0, 4, len(Y))

    def frame(cells):
        return library.DataFrame(dict(zip(names, cells.T, strict=True)))

    estimator = quick(task).fit(X, frame(Y))
    predicted, is_blank = estimator.predict(X), random.random(Y.shape) < 0.3
    for truth in (Y, np.where(is_blank, np.nan, Y)):
        expected = pytest.approx(expected_score(task, truth, predicted, weights))
        assert estimator.score(X, frame(truth)[names[::-1]], weights) == expected
        assert estimator.score(X, truth, weights) == expected
    assert estimator.score(X, Y, frame(weights[:, None] * ~is_blank)[names[::-1]]) == expected


@pytest.mark.parametrize(("fitted", "scored"), [([0, 1, 2], [2, 0, 1]), ([2, 0, 1], [0, 1, 2])])
def test_score_follows_the_numbers_that_pandas_gives_unnamed_columns(fitted, scored):
    X, Y = problems.make()
    Y = pd.DataFrame(Y)
    estimator = quick("regression").fit(X, Y[fitted])
    assert estimator.score(X, Y[scored]) == pytest.approx(r2_score(Y[fitted], estimator.predict(X)))


def test_score_is_scikit_learns_on_constant_targets_and_on_classes_that_training_never_saw():
    X, y = problems.step()
    regressor = quick("regression").fit(X, np.c_[y, 0 * y + 7, 0 * y + 7])
    Y = np.c_[y, 0 * y + 7, 0 * y + 8]
    assert regressor.score(X, Y) == pytest.approx(r2_score(Y, regressor.predict(X)))
    words = np.where(y > 0, "high", "low")
    classifier = quick("multiclass").fit(X, words)
    words[:50] = "new"
    assert classifier.score(X, words) == accuracy_score(words, classifier.predict(X)) == 0.75
    assert classifier.score(X, pl.Series([None] * 40 + words[40:].tolist())) == 150 / 160


def test_score_leaves_out_a_blank_target_and_names_a_missing_one():
    X, Y = problems.make()
    Y = pd.DataFrame(Y, columns=list("abc"))
    estimator = quick("regression").fit(X, Y)
    expected = r2_score(Y[["a", "b"]], estimator.predict(X)[:, :2])
    assert estimator.score(X, Y.assign(c=np.nan)) == pytest.approx(expected)
    with pytest.raises(InputError, match='"c": not found'):
        estimator.score(X, Y[["b", "a"]])
    with pytest.raises(InputError, match="has no values"):
        estimator.score(X, Y * np.nan)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_a_search_scores_targets_with_blank_cells(task):
    X, Y = problems.make(task)
    Y, folds = Y.astype(float), KFold(2)
    Y[::7, 1] = np.nan
    search = GridSearchCV(quick(task), {"learning_rate": [1e-3, 0.3]}, cv=folds).fit(X, Y)
    assert search.best_params_ == {"learning_rate": 0.3}
    scores = cross_val_score(search.best_estimator_, X, pd.DataFrame(Y), cv=folds)
    assert scores.mean() == pytest.approx(search.best_score_)


def test_a_pipeline_is_searched_and_pickled():
    X, Y = problems.make()
    pipeline = make_pipeline(StandardScaler(), ManyleafRegressor(preset="plain", loss="huber"))
    search = GridSearchCV(
        pipeline, {"manyleafregressor__n_estimators": np.array([1, 50])}, cv=2
    ).fit(X, Y)
    assert search.best_params_ == {"manyleafregressor__n_estimators": 50}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_data_options_go_to_fit():
    frame = pd.DataFrame({"zip": np.arange(400) % 7 * 111, "day": np.arange(400), "note": 0.5})
    options = {"kinds": {"zip": "category"}, "ignore": ["note"], "time_column": "day"}
    model = ManyleafRegressor().fit(frame, frame["zip"] % 2, **options).model_
    assert (model.schema.feature_kinds[0], model.report.held_out) == ("category", "latest rows")
    assert "note" in model.report.data.left_out
    with pytest.raises(InputError, match="no argument 'kind'"):
        ManyleafRegressor().fit(frame, frame["zip"], kind={})
