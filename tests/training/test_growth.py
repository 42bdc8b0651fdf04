"""The controls over a tree's shape."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from tests import naive, problems


@pytest.mark.parametrize("leaves", [2, 7, 40])
def test_the_best_leaf_is_split_first(leaves):
    X, Y = problems.make(rows=250, missing=0)
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    options = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_samples_leaf": 3}
    model = problems.fit_everywhere(X, Y, max_leaves=leaves, **options)
    peer = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=3).fit(X, Y)
    assert len(model.parts[0].leaves) == leaves
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-5)


def test_one_output_agrees_with_scikit_learns_boosting():
    X, y = problems.make(rows=250, outputs=1, missing=0)
    shared = {"n_estimators": 30, "max_depth": 3, "min_samples_leaf": 5}
    peer = GradientBoostingRegressor(**shared).fit(X, y[:, 0])
    model = problems.fit(X, y, reg_lambda=0, **shared)
    np.testing.assert_allclose(model.predict(X)[:, 0] - 5, peer.predict(X) - 5, atol=1e-7)


@pytest.mark.parametrize("task", ["regression", "binary", "multilabel"])
@pytest.mark.parametrize("sketch", [0, 2])
def test_min_child_weight_bounds_each_leafs_hessian(task, sketch):
    X, Y = problems.make(task, rows=600)
    model = problems.fit_everywhere(X, Y, task, n_estimators=1, min_child_weight=9, sketch=sketch)
    (tree,) = naive.each_tree(model)
    sums = np.zeros((600, model.parts[0].leaves.width))
    hessians = naive.gradients_and_hessians(model, sums, problems.as_outputs(model, Y))[1]
    assert (
        8.99
        < min(hessians[rows].sum(axis=0).mean() for rows in naive.rows_by_node(tree, X).values())
        < 11
    )


def test_each_tree_draws_its_own_features():
    X, Y = problems.make(rows=900, features=12)
    model = problems.fit_everywhere(X, Y, n_estimators=15, colsample_bytree=0.25, max_features=0.6)
    used = [set(tree["feature"]) - {-1} for tree in naive.each_tree(model)]
    assert (set(map(len, used)), len(set.union(*used))) == ({3}, 12)


def test_random_thresholds_are_spread_over_the_nodes_values():
    X, y = problems.step()
    model = problems.fit_everywhere(
        X, y, n_estimators=200, max_depth=1, learning_rate=0.01, random_thresholds=True
    )
    thresholds = [tree["threshold"][0] for tree in naive.each_tree(model)]
    np.testing.assert_allclose(np.quantile(thresholds, [0.25, 0.5, 0.75]), [50, 100, 150], atol=20)


def test_a_threshold_lies_midway_between_its_nodes_values():
    x = np.arange(100.0)
    is_middle = (x > 20) & (x < 80)
    model = problems.fit(
        np.c_[is_middle, x],
        np.where(is_middle, 9, x > 50),
        n_estimators=1,
        max_depth=2,
        reg_lambda=0,
    )
    assert 49.5 in model.parts[0].trees.arrays["threshold"]


def along(model, X, feature):
    """(rows, steps, outputs): the answers as one feature rises."""
    grid = np.linspace(-4, 4, 60)
    cells = X[:40].repeat(len(grid), axis=0)
    cells[:, feature] = np.tile(grid, 40)
    return model.predict(cells).reshape(40, len(grid), -1)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"preset": "auto"},
        {"method": "forest", "n_estimators": 9},
        {"quantiles": [0.2, 0.8]},
        {"loss": "huber", "max_leaves": 20, "random_thresholds": True},
        {"output_groups": "per_output", "leaf_shrinkage": 3, "prune_error": 0.1},
    ],
)
def test_no_output_falls_along_an_increasing_feature(params):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 2))
    Y = np.c_[-X[:, 0], X[:, 1] - X[:, 0], X[:, 0] * X[:, 1]] + 0.1 * random.normal(size=(900, 3))
    X[::9, 0] = np.nan
    model = problems.fit(X, Y, monotone_constraints=[1, 0], **params)
    assert np.diff(along(model, X, 0), axis=1).min() >= 0
    assert np.ptp(along(model, X, 1), axis=1).mean() > 0.5


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_each_output_has_its_own_direction(task):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 2))
    Y = (X[:, :1] + np.sin(4 * X[:, :1])) * [1, -1, 1] + 0.3 * random.normal(size=(1500, 3))
    constraints = {"column_1": {"target_1": 1, "target_2": -1}}
    model = problems.fit_everywhere(
        X,
        Y if task == "regression" else Y > 0,
        task,
        monotone_constraints=constraints,
        n_estimators=30,
    )
    steps = np.diff(along(model, X, 0), axis=1)
    assert steps[:, :, 0].min() == steps[:, :, 1].max() == 0
    assert (steps[:, :, 0].sum(axis=1).min() > 0.7, steps[:, :, 2].min() < -0.05) == (True, True)


def test_a_limit_on_leaves_that_rows_could_reach_but_do_not_changes_no_tree():
    X, Y = problems.make(rows=3000)
    options = {"n_estimators": 2, "max_depth": 64, "min_samples_leaf": 3, "max_features": 0.5}
    by_level, by_gain = (problems.fit(X, Y, max_leaves=most, **options) for most in (1000, 999))
    np.testing.assert_array_equal(by_level.predict(X), by_gain.predict(X))
