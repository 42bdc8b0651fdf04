import numpy as np
import polars as pl
import pytest

from manyleaf import InputError, ManyleafRegressor
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan
from manyleaf.training.presets import Situation, resolve
from manyleaf.training.recipes import contenders
from manyleaf.training.subsets import Subset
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


def linear_problem(seed=0):
    """150 rows to train on, and 1,000 to test on."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(1150, 6))
    Y = X @ random.normal(size=(6, 3)) + 0.5 * random.normal(size=(1150, 3))
    return X[:150], Y[:150], X[150:], Y[150:]


def with_one_gap(Y):
    Y = Y.astype(float)
    Y[7, 1] = np.nan
    return Y


def rmse(answers, Y):
    return np.sqrt(((answers - Y) ** 2).mean(axis=0))


def test_gaps_in_linear_targets_cost_no_more_than_their_rows():
    X, Y, new_X, new_Y = linear_problem()
    whole, one_gap, many_gaps = (
        rmse(problems.fit(X, cells, preset="auto", n_estimators=60).predict(new_X), new_Y)
        for cells in (Y, with_one_gap(Y), with_gaps(Y))
    )
    assert (one_gap < 1.02 * whole).all()
    assert (many_gaps < 1.06 * whole).all()


@pytest.mark.parametrize("by_weight", [False, True])
def test_the_linear_term_fits_each_target_to_its_own_rows(by_weight):
    X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    intercepts = np.array([100, -7, 0])
    Y = X @ [[1, 2, 3], [0, -1, 1], [2, 0, 5]] + intercepts
    known = np.c_[X[:, 0] > 0, X[:, 1] < -0.2, X[:, 0] > 0]
    weights = known * (2 + X) if by_weight else None
    cells = np.where(known, Y, 1e6 if by_weight else np.nan)
    model = problems.fit(X, cells, weights=weights, linear_term=True, min_split_gain=1e9)
    assert rmse(model.predict(X / 2), (Y + intercepts) / 2).max() < 0.02


@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("regression", {}),
        ("regression", {"loss": "huber"}),
        ("regression", {"principal_components": 2}),
        ("regression", {"method": "forest"}),
        ("multilabel", {"method": "forest"}),
        ("multilabel", {"early_stopping": True}),
    ],
)
def test_one_gap_changes_no_parameter_and_hardly_the_error(task, params):
    X, Y = problems.make(task, rows=2000)
    whole, gappy = (
        problems.fit(X[:1000], cells, task, n_estimators=30, **params)
        for cells in (Y[:1000], with_one_gap(Y[:1000]))
    )
    assert gappy.report.params == whole.report.params
    errors = [rmse(model.predict(X[1000:]), Y[1000:]) for model in (gappy, whole)]
    assert (errors[0] / errors[1]).mean() == pytest.approx(1, abs=0.02)


def test_many_wide_ridge_fits_are_not_raced_under_a_short_time_limit():
    X, Y = problems.make(rows=200, features=400, outputs=40)
    schema, examples = examples_from_arrays(X, with_gaps(Y), classify=False)
    rows, situation = Subset.weighing_anything(examples), Situation(200, False, False)
    for limit, is_raced in ((2, False), (600, True), (None, True)):
        params = Params(time_limit=limit)
        plan = Plan(schema, resolve(params, schema, situation))
        assert ("ridge start" in contenders(plan, params, rows, continues=False)) == is_raced


def test_principal_components_are_learned_from_the_known_cells():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 3))
    Y = np.sign(X[:, :2]) @ random.normal(size=(2, 6)) + 10
    cells = with_gaps(Y)
    params = {"principal_components": 2, "max_depth": 2, "learning_rate": 0.5, "n_estimators": 40}
    model = problems.fit(X, cells, eval_set=(X, cells), **params)
    assert (rmse(model.predict(X), Y) < 0.1 * Y.std(axis=0)).all()
    assert max(model.report.components.reconstruction_errors.values()) < 0.03


def test_a_forests_leaf_with_no_value_of_a_target_takes_its_nearest_ancestors():
    x = np.arange(200.0)
    Y = np.c_[x, np.where(x % 10, np.nan, np.where(x < 100, 3, 8))]
    model = problems.fit_everywhere(x[:, None], Y, method="forest", n_estimators=5)
    answers = model.predict(x[:, None])[:, 1]
    assert model.n_trees == 5
    np.testing.assert_allclose(answers[np.r_[:70, 130:200]], np.repeat([3, 8], 70), rtol=1e-5)


def test_a_gap_is_no_vote_for_the_mean_of_a_category():
    random = np.random.default_rng(0)
    codes, levels = np.arange(12_000) % 300, random.normal(size=300)
    Y = np.c_[random.normal(size=12_000), levels[codes]]
    # Half of the categories have the second target in only a fifth of their rows.
    Y[(codes % 2 == 0) & (np.arange(12_000) // 300 % 5 > 0), 1] = np.nan
    X = pl.DataFrame({"shop": [f"shop {code}" for code in codes]})
    answers = problems.fit(X, Y, max_depth=4, n_estimators=40).predict(X[:300])[:, 1]
    assert rmse(answers, levels) < 0.15


@pytest.mark.parametrize("groups", ["shared", "per_output"])
def test_a_target_with_no_held_out_value_keeps_as_many_rounds_as_the_others(groups):
    X, Y = problems.make(outputs=2)
    held_out = X[200:], np.c_[Y[200:, 0], np.full(100, np.nan)]
    params = {"early_stopping": True, "learning_rate": 0.5, "output_groups": groups}
    first, second = problems.fit(
        X[:200], Y[:200], eval_set=held_out, **params
    ).report.best_rounds.values()
    assert first == second > 1


def test_survival_leaves_out_a_row_that_lacks_its_duration_or_its_event():
    X, Y = problems.make(outputs=2)
    lives = np.c_[np.exp(Y[:, 0]), np.arange(300) % 3 > 0]
    lives[:20, 0] = lives[20:40, 1] = np.nan
    gappy, whole = (
        ManyleafRegressor(preset="plain", loss="cox", n_estimators=5).fit(X[first:], lives[first:])
        for first in (0, 40)
    )
    np.testing.assert_array_equal(gappy.predict(X), whole.predict(X))
    assert gappy.score(X, lives) == whole.score(X[40:], lives[40:])


def test_a_query_with_no_value_of_a_target_is_not_scored_as_perfect():
    random = np.random.default_rng(0)
    X, Y, queries = random.random((400, 2)), random.integers(0, 4, (400, 2)), np.arange(400) // 10
    Y = np.where(np.c_[queries < 0, queries >= 25], np.nan, Y)
    reports = [
        ManyleafRegressor(preset="plain", loss="lambdarank", n_estimators=5)
        .fit(
            X[:200],
            Y[:200],
            eval_set=(X[200:end], Y[200:end]),
            groups=queries[:200],
            eval_groups=queries[200:end],
        )
        .model_.report
        for end in (250, 400)
    ]
    few, many = ([r.scores["target_2"], r.metrics["ndcg"].outputs["target_2"]] for r in reports)
    assert many == pytest.approx(few)


def test_a_loss_function_is_not_given_zero_for_a_gap():
    X, y = problems.step()
    Y = with_gaps(np.c_[y, y] + 1)
    model = problems.fit(X, Y, loss=lambda truth, raw: ((raw - truth) / truth, 1 / truth))
    np.testing.assert_allclose(model.predict(X[[20, 180]]), [[1, 1], [2, 2]], atol=0.01)


def test_gaps_hide_neither_a_wild_target_nor_copied_rows():
    X, Y = problems.make(rows=200)
    X, Y = np.r_[X, X], with_gaps(np.r_[Y, Y] + 10_000)
    Y[5, 1] = 5000
    findings = " ".join(problems.fit(X, Y, early_stopping=True, n_estimators=5).report.findings)
    assert 'row 6 holds most of the variance of "target_2"' in findings
    assert "rows are copies of others" in findings
