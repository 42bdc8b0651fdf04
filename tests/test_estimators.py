import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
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


@parametrize_with_checks([ManyleafRegressor(), ManyleafClassifier()])
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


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
