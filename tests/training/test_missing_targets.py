import numpy as np
import pytest

from manyleaf import InputError
from tests import naive, problems
from tests.training.test_against_reference import check_tree, random_case

TASKS = ["regression", "multilabel", "several_multiclass"]


def with_gaps(Y, seed=0):
    """A third of each target but the first is emptied."""
    Y = Y.astype(float)
    Y[:, 1:][np.random.default_rng(seed).random(Y[:, 1:].shape) < 1 / 3] = np.nan
    return Y


def known_by_output(model, Y):
    classes = [
        len(t.classes) if model.schema.task == "multiclass" else 1 for t in model.schema.targets
    ]
    return np.isfinite(Y).repeat(classes, axis=1)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(5))
def test_empty_cells_have_no_gradient(task, seed):
    X, Y, weights, params = random_case(seed, task)
    Y, params["reg_lambda"] = with_gaps(Y, seed), 1
    model = problems.fit(X, Y, task, weights, sketch=0, **params)
    shares = known_by_output(model, Y) * (1 if weights is None else weights[:, None])
    targets = np.nan_to_num(problems.as_outputs(model, Y))
    sums = np.zeros((len(X), model.parts[0].leaves.width), np.float32)
    for tree in naive.each_tree(model):
        gradients, hessians = naive.gradients_and_hessians(model, sums, targets)
        check_tree(tree, X, gradients * shares, hessians * shares, params)
        sums += naive.tree_values(tree, X)


@pytest.mark.parametrize("task", TASKS)
def test_empty_cells_are_left_out_of_the_base_score(task):
    X, Y = problems.make(task)
    Y = with_gaps(Y + 1000 * (task == "regression"))
    model = problems.fit(X, Y, task, n_estimators=1, min_split_gain=1e9)
    cells = np.where(known_by_output(model, Y), problems.as_outputs(model, Y), np.nan)
    np.testing.assert_allclose(model.predict(X[:1])[0], np.nanmean(cells, axis=0), rtol=2e-3)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_empty_cells_are_left_out_of_the_metric(task):
    X, Y = problems.make(task, rows=400)
    Y = with_gaps(Y)
    Y[300:, 2] = np.nan
    model = problems.fit(X[:300], Y[:300], task, eval_set=(X[300:], Y[300:]), n_estimators=9)
    answers, y = model.predict(X[300:])[:, 1], Y[300:, 1]
    if task == "regression":
        expected = np.sqrt(np.nanmean((answers - y) ** 2))
    else:
        expected = -np.nanmean(np.log(abs(1 - y - answers)))
    _, second, third = model.report.scores.values()
    assert (second, third) == (pytest.approx(expected, rel=1e-4), None)


@pytest.mark.parametrize("task", TASKS)
def test_masked_training_is_the_same_everywhere(task):
    X, Y = problems.make(task, rows=2000, outputs=9)
    assert problems.fit_everywhere(X, with_gaps(Y), task, n_estimators=4).n_trees == 4


def test_rows_with_no_target_change_nothing():
    X, Y = problems.make()
    gappy = Y.copy()
    gappy[::4] = np.nan
    kept = np.arange(len(X)) % 4 > 0
    expected = problems.fit(X[kept], Y[kept], sketch=0).predict(X)
    np.testing.assert_array_equal(problems.fit(X, gappy, sketch=0).predict(X), expected)


def test_a_target_known_only_in_weightless_rows_is_refused_by_name():
    X, Y = problems.make()
    Y[10:, 1] = np.nan
    with pytest.raises(InputError, match='"target_2": all its values'):
        problems.fit(X, Y, weights=np.arange(len(X)) >= 10)


def test_a_constant_target_and_a_label_that_is_never_one_leave_the_others_to_train():
    X, y = problems.step()
    numbers = problems.fit(X, np.c_[y, np.full(200, 7.5)], preset="auto").predict(X)
    assert (numbers[:, 1] == 7.5).all()
    assert abs(numbers[:, 0] - y).mean() < 0.02
    labels = problems.fit(X, np.c_[y, 0 * y], "multilabel", preset="auto").predict(X)
    assert labels[:, 1].max() < 1e-3
    assert abs(labels[:, 0] - y).mean() < 0.05
