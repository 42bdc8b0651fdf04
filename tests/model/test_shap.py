"""Shapley values, against their definition."""

from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pytest
from scipy import sparse

from manyleaf import InputError, Model
from manyleaf.core.forest import Part
from manyleaf.core.leaves import DenseLeaves
from manyleaf.core.library import available_kernels
from manyleaf.core.trees import Trees
from tests import naive, problems
from tests.model.kinds import KINDS, every_kind, rows_for


def expected_scores(model, X, is_known):
    """The raw scores, with every split on another feature taken both ways by its cover."""
    columns, inputs = naive.derived(model, X), model.columns.arrays["column_input"]

    def value(tree, node):
        if (left := tree["left"][node]) < 0:
            return tree["values"][node].astype(np.float64)
        covers = tree["cover"][left : left + 2].astype(np.float64)
        share = covers[0] / covers.sum()
        if is_known[inputs[tree["feature"][node]]]:
            share = naive.node_goes_left(tree, node, columns)[:, None]
        return share * value(tree, left) + (1 - share) * value(tree, left + 1)

    scores = np.tile(model.output_map.offset, (len(X), 1))
    for index, part in enumerate(model.parts):
        sums = sum(
            (value(tree, 0) for tree in naive.each_tree(model, index)), np.zeros(part.leaves.width)
        )
        scores[:, part.outputs] += sums @ part.scale if part.scale.ndim == 2 else sums * part.scale
    if linear := model.output_map.linear:
        low, centre, high = linear.ranges.T
        cells = np.nan_to_num(X[:, linear.inputs].clip(low, high) - centre)
        scores += (cells * is_known[linear.inputs]) @ linear.weights
    return scores


def brute_force(model, X):
    count = X.shape[1]
    worth = {
        known: expected_scores(model, X, np.array(known)) for known in product([0, 1], repeat=count)
    }
    values = np.zeros((len(X), count + 1, len(model.schema.outputs)))
    for known, feature in product(worth, range(count)):
        if not known[feature]:
            added = worth[(*known[:feature], 1, *known[feature + 1 :])] - worth[known]
            values[:, feature] += added / (count * comb(count - 1, sum(known)))
    values[:, -1] = worth[(0,) * count]
    return values


def without_limits(model):
    if not (linear := model.output_map.linear):
        return model
    wide = replace(linear, limits=np.ones_like(linear.limits) * [[-1e9], [1e9]])
    return Model(*model._contents()._replace(output_map=replace(model.output_map, linear=wide)))


@pytest.mark.parametrize("kind", range(KINDS))
def test_every_kind_of_model_gets_the_shapley_values(kind):
    model = without_limits(every_kind()[kind])
    X = rows_for(model, 21)
    values = model.forest.shap_values(X, None)
    np.testing.assert_allclose(values, brute_force(model, X), rtol=1e-9, atol=1e-11)
    assert abs(values[:, :-1]).max() > 0


@pytest.mark.parametrize("kind", range(KINDS))
def test_they_sum_to_the_raw_score_and_no_batch_or_kernel_set_changes_them(kind):
    model = every_kind()[kind]
    X = rows_for(model, 300)
    if model.output_map.linear:
        X[::7] *= 50
    values, raw = model.forest.shap_values(X, 1), model.raw_scores(X)
    np.testing.assert_allclose(values.sum(axis=1), raw, atol=1e-5 * abs(raw).max())
    for name, rows in product(available_kernels(), (0, 1, 4, 19, 300)):
        with problems.kernels(name):
            np.testing.assert_array_equal(model.forest.shap_values(X[:rows], 3), values[:rows])


def test_deep_trees_that_split_on_a_feature_again_and_again():
    X, Y = problems.make(rows=400, features=5, outputs=2)
    model = problems.fit(X, Y, n_estimators=1, max_depth=40, max_leaves=150, min_samples_leaf=1)
    np.testing.assert_allclose(model.shap_values(X[:9]), brute_force(model, X[:9]), atol=1e-9)


def test_a_sparse_matrix_gives_the_same_values():
    X, Y = problems.make(missing=0)
    model = problems.fit(X.round(), Y, n_estimators=5, linear_term=True)
    found = model.shap_values(sparse.csr_array(X.round()))
    np.testing.assert_array_equal(found, model.shap_values(X.round()))


def chain(depth):
    """One tree, each level of which splits on a feature of its own."""
    X = np.random.default_rng(0).normal(size=(50, depth))
    model, nodes = problems.fit(X, X[:, 0], n_estimators=1), np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    trees = Trees(
        {
            "first_node": np.array([0, len(nodes)], np.int32),
            "left": np.where(is_split, nodes + 1, -1).astype(np.int32),
            "feature": np.where(is_split, nodes // 2, -1).astype(np.int32),
            "threshold": np.full(len(nodes), -2.5),
            "missing_left": np.zeros(len(nodes), np.uint8),
            "gain": np.zeros(len(nodes), np.float32),
            "cover": np.where(nodes % 2, 1, depth + 1 - nodes // 2).astype(np.float32),
            "sets": np.zeros((0, 32), np.uint8),
        }
    )
    leaves = DenseLeaves.copied_from(np.sin(np.arange(depth + 1.0))[:, None])
    return model._with([Part(trees, leaves, np.zeros(1, np.int32), np.ones(1))]), X


def test_the_deepest_tree_is_exact_and_a_deeper_one_is_refused():
    model, X = chain(255)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), model.predict(X), atol=1e-9)
    model, X = chain(256)
    with pytest.raises(InputError, match="over 255 levels"):
        model.shap_values(X)
