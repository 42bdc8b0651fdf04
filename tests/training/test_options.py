"""Each option has its effect, and gives one model on every kernel set and thread count."""

import numpy as np
import pytest

from manyleaf import InputError
from tests import naive, problems


@pytest.mark.parametrize(
    ("task", "outputs", "params"),
    [
        ("regression", 1, {}),
        ("regression", 2, {"subsample": 0.6}),
        ("regression", 4, {"max_features": 0.3}),
        ("regression", 7, {"sketch": 0, "reg_alpha": 2}),
        ("regression", 21, {"sketch": 0, "max_bins": 20}),
        ("regression", 70, {"sketch": 7}),
        ("regression", 5, {"sketch": 1, "max_depth": 12}),
        ("regression", 3, {"early_stopping": True, "preset": "auto"}),
        ("binary", 1, {}),
        ("multilabel", 3, {"sketch": 0}),
        ("multilabel", 14, {"subsample": 0.8}),
        ("multiclass", 26, {"sketch": 6}),
        ("several_multiclass", 5, {}),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_seed_gives_one_model_everywhere(task, outputs, params, is_weighted):
    X, Y = problems.make(task, rows=5000, features=70 if outputs == 4 else 19, outputs=outputs)
    weights = np.random.default_rng(0).exponential(size=len(X)) if is_weighted else None
    model = problems.fit_everywhere(X, Y, task, weights, n_estimators=4, **params)
    np.testing.assert_allclose(model.predict(X), naive.predict(model, X), rtol=1e-12, atol=1e-13)


def test_another_seed_gives_another_model():
    X, Y = problems.make(outputs=8)
    first, second = (problems.fit(X, Y, random_state=seed).predict(X) for seed in (1, 2))
    assert not np.array_equal(first, second)


def test_subsample_fits_each_tree_on_a_fresh_share_of_the_rows():
    X, Y = problems.make(rows=4000)
    model = problems.fit(X, Y, subsample=0.25, n_estimators=20)
    sizes = [tree["cover"][0] for tree in naive.each_tree(model)]
    assert np.mean(sizes) == pytest.approx(1000, rel=0.03)
    assert len(set(sizes)) > 10
    errors = np.sqrt(np.mean((model.predict(X) - Y) ** 2, axis=0))
    np.testing.assert_allclose(model.curves.training[-1], errors, rtol=1e-4)


def test_a_round_that_samples_no_row_changes_nothing():
    X, Y = problems.make(rows=5)
    model = problems.fit(X, Y, subsample=1e-9, reg_lambda=0)
    np.testing.assert_allclose(model.predict(X), np.tile(Y.mean(axis=0), (5, 1)))


def test_max_features_offers_each_node_that_share_of_the_features():
    X = np.random.default_rng(0).normal(size=(300, 8))
    model = problems.fit(X, X[:, 5], max_features=0.25, n_estimators=600, learning_rate=1e-4)
    roots = np.array([tree["feature"][0] for tree in naive.each_tree(model)])
    assert np.mean(roots == 5) == pytest.approx(0.25, abs=0.06)


def test_max_bins_limits_the_thresholds():
    X = np.arange(1000.0)[:, None]
    arrays = problems.fit(X, X[:, 0], max_bins=4).parts[0].trees.arrays
    assert set(arrays["threshold"][arrays["left"] >= 0]) == {249.5, 499.5, 749.5}


@pytest.mark.parametrize("task", ["regression", "multilabel", "multiclass"])
def test_a_weight_counts_as_that_many_rows(task):
    X, Y = problems.make(task, rows=200)
    weights = np.random.default_rng(1).integers(0, 4, len(X))
    params = {"sketch": 0, "n_estimators": 5, "max_depth": 2}
    weighted = problems.fit(X, Y, task, weights, **params)
    repeated = problems.fit(X.repeat(weights, axis=0), Y.repeat(weights, axis=0), task, **params)
    kept = X[weights > 0]
    np.testing.assert_allclose(weighted.predict(kept), repeated.predict(kept), rtol=1e-4)


def test_weights_that_are_shares_learn_as_well_as_none():
    X, y = problems.step()
    model = problems.fit(X, y, weights=np.full(len(X), 1e-9))
    np.testing.assert_allclose(model.predict(X)[:, 0], y, atol=1e-3)


def test_a_weight_over_the_limit_is_refused_by_row():
    X, y = problems.step()
    with pytest.raises(InputError, match="row 4: the weight 1e\\+30"):
        problems.fit(X, y, weights=np.where(np.arange(200) == 3, 1e30, 1))


@pytest.mark.parametrize("like", [0.0, 1.0])
def test_missing_values_go_where_they_fit(like):
    X, y = problems.step()
    X, y = np.r_[X, np.full((20, 1), np.nan)], np.r_[y, np.full(20, like)]
    model = problems.fit(X, y, max_depth=1)
    np.testing.assert_allclose(model.predict(X)[:, 0], y, atol=1e-3)


def test_a_split_can_part_missing_values_from_all_others():
    X = np.r_[np.arange(100.0), np.full(100, np.nan)][:, None]
    model = problems.fit(X, np.isnan(X[:, 0]).astype(float), max_depth=1)
    answers = model.predict(np.array([[-np.inf], [50], [np.inf], [np.nan]]))
    np.testing.assert_allclose(answers[:, 0], [0, 0, 0, 1], atol=1e-3)


@pytest.mark.parametrize("edge", [30, 170])
def test_a_missing_value_never_seen_follows_most_rows(edge):
    X, _ = problems.step()
    model = problems.fit(X, (X[:, 0] >= edge).astype(float))
    assert model.predict([[np.nan]]) == model.predict([[100.0]])


def test_no_l2_penalty_keeps_probabilities_finite_on_separable_classes():
    X, y = problems.step()
    model = problems.fit(X, y, "binary", reg_lambda=0, learning_rate=1, n_estimators=300)
    np.testing.assert_allclose(model.predict(X)[:, 1], y, atol=1e-6)
