import numpy as np
import polars as pl
import pytest

from manyleaf import InputError, ManyleafRegressor, inspection
from tests import naive, problems


@pytest.mark.parametrize("by", ["gain", "shap", "permutation"])
@pytest.mark.parametrize(
    "params",
    [{}, {"preset": "auto"}, {"method": "forest"}, {"linear_term": True}],
)
def test_importance_is_near_diagonal_when_each_output_has_its_own_feature(by, params):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3))
    Y = (X[:, :2] + 0.05 * random.normal(size=(500, 2))) * [1000, 0.001]
    model = problems.fit(X, Y, n_estimators=40, max_features=1.0, **params)
    table = inspection.importance(model, X, Y, by=by)
    assert (table.by, table.values.shape) == (by, (3, 2))
    np.testing.assert_allclose(table.shares(), np.eye(3, 2), atol=0.1)
    assert set(table.top(2).features) == {"column_1", "column_2"}


def test_one_outputs_gains_are_those_that_the_search_found():
    X, Y = problems.make(rows=2000, outputs=1)
    fitted = ManyleafRegressor(preset="plain", n_estimators=10, reg_lambda=0).fit(X, Y)
    nodes = fitted.model_.parts[0].trees.arrays
    gains = np.bincount(nodes["feature"] + 1, nodes["gain"])[1:]
    np.testing.assert_allclose(fitted.feature_importances_, gains / gains.sum(), rtol=0.01)


def test_permutation_gives_the_rise_in_each_outputs_error():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = problems.fit(X, X * [3, 1], linear_term=True, n_estimators=1)
    rises = inspection.importance(model, X, X * [3, 1]).values
    np.testing.assert_allclose(rises, np.diag([3, 1]) * np.sqrt(2), atol=0.2)


@pytest.mark.parametrize("task", problems.TASKS[1:])
def test_shuffling_a_feature_hurts_a_classifier(task):
    X, Y = problems.make(task)
    table = inspection.importance(problems.fit(X, Y, task, n_estimators=10), X, Y)
    assert (table.values.max(axis=0) > 0.01).all()


def test_dependence_is_the_mean_prediction_with_the_feature_set(shop):
    model, frame = shop
    for name, points in (("town", 3), ("open", 2), ("heat", 20)):
        found = inspection.partial_dependence(model, frame, name)
        assert len(found.points) == points
        means = [
            model.predict(frame.with_columns(pl.lit(p).alias(name))).mean(axis=0)
            for p in found.points
        ]
        np.testing.assert_allclose(found.values, means)


def test_what_a_measure_lacks_is_named(shop):
    with pytest.raises(InputError, match="with X and Y"):
        inspection.importance(*shop, by="permutation")
    with pytest.raises(InputError, match="a Model or a fitted estimator"):
        inspection.importance(ManyleafRegressor())
    with pytest.raises(InputError, match="no tree 0"):
        inspection.describe_tree(shop[0], 0)


def test_a_tree_asks_its_questions_in_the_users_terms(shop):
    trees = [inspection.describe_tree(shop[0], number) for number in range(1, 6)]
    questions = {node.question for tree in trees for node in tree.nodes}
    assert {"open is false", "weekday of day ≤ 5"} <= questions
    assert questions & {"town is Oslo", "town is Bern, Rome"}


def test_a_trees_ends_are_its_leaves_or_their_means(shop):
    model = shop[0]
    stored = list(naive.each_tree(model))[2]
    is_leaf = stored["left"] < 0
    leaves, shares = stored["values"][is_leaf] * model.parts[0].scale, stored["cover"][is_leaf]
    whole, cut = (
        [n for n in inspection.describe_tree(model, 3, depth).nodes if n.values]
        for depth in (10, 2)
    )
    assert sorted(node.values for node in whole) == sorted(leaves.tolist())
    assert ([node.place for node in cut], sum(node.leaves for node in cut)) == (
        [0, 1, 2, 3],
        len(leaves),
    )
    mean = sum(node.share * np.array(node.values) for node in cut)
    np.testing.assert_allclose(mean, shares @ leaves / shares.sum(), atol=1e-9)


def test_a_question_has_the_digits_that_its_feature_needs():
    X = np.random.default_rng(0).uniform(59.91, 59.93, (500, 1))
    model = problems.fit(X, np.sin(600 * X[:, 0]), n_estimators=1)
    root = inspection.describe_tree(model).nodes[0].question
    assert float(root.split()[-1]) == pytest.approx(
        model.parts[0].trees.arrays["threshold"][0], abs=1e-5
    )
