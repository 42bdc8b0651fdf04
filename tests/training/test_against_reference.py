"""Every node of every tree is compared with a brute-force search on the same gradients."""

import numpy as np
import pytest

from tests import naive, problems


def check_tree(tree, X, gradients, hessians, params, *, check_splits=True):
    alpha, lam = params["reg_alpha"], params["reg_lambda"]
    depths = {0: 0}
    for node, rows in naive.rows_by_node(tree, X).items():
        g, h, left = gradients[rows], hessians[rows], tree["left"][node]
        assert len(rows) >= params["min_samples_leaf"]
        may_split = depths[node] < params["max_depth"] and len(rows) >= params["min_samples_split"]
        sides = naive.every_split(X[rows], params["min_samples_leaf"])
        best = naive.gains(sides, g, h, alpha, lam).max(initial=0) if may_split else 0
        close = pytest.approx(best, rel=1e-3, abs=1e-4)
        if left < 0:
            step = -naive.shrunk(g.sum(axis=0), alpha) / (h.sum(axis=0) + lam)
            expected = params["learning_rate"] * step
            np.testing.assert_allclose(tree["values"][node], expected, rtol=1e-4, atol=1e-5)
            assert not check_splits or best <= params["min_split_gain"] * 1.001 + 1e-4
            continue
        depths[left] = depths[left + 1] = depths[node] + 1
        assert may_split
        if check_splits:
            column = X[rows, tree["feature"][node]]
            side = naive.goes_left(column, tree["threshold"][node], tree["missing_left"][node])
            assert naive.gains(side, g, h, alpha, lam) == close
            assert tree["gain"][node] == close
            assert tree["gain"][node] > params["min_split_gain"]


def random_case(seed, task):
    random = np.random.default_rng([seed, problems.TASKS.index(task)])
    rows = int(random.integers(40, 250))
    shape = int(random.integers(1, 12)), int(random.choice([1, 2, 3, 5, 7, 9, 19]))
    X, Y = problems.make(task, rows, *shape, seed, missing=random.choice([0, 0.2]))
    weights = random.uniform(0.5, 4, rows) if random.random() < 0.5 else None
    params = {
        "n_estimators": 3,
        "learning_rate": random.uniform(0.1, 0.5),
        "max_depth": int(random.integers(1, 5)),
        "min_samples_leaf": int(random.choice([1, 1, 7])),
        "min_samples_split": int(random.choice([2, 30])),
        "min_split_gain": random.choice([0, 0, 1.5]),
        "reg_alpha": random.choice([0, 0, 0.8]),
        "reg_lambda": random.choice([0 if task == "regression" else 0.1, 1, 9]),
    }
    return X, Y, weights, params


def check_model(model, X, Y, weights, params, **options):
    weights = np.ones(len(X)) if weights is None else weights
    sums = np.zeros((len(X), model.parts[0].leaves.width), np.float32)
    for tree in naive.each_tree(model):
        g, h = naive.gradients_and_hessians(model, sums, problems.as_outputs(model, Y))
        check_tree(tree, X, g * weights[:, None], h * weights[:, None], params, **options)
        covers = [weights[rows].sum() for _, rows in sorted(naive.rows_by_node(tree, X).items())]
        np.testing.assert_allclose(tree["cover"], covers, rtol=1e-5)
        sums += naive.tree_values(tree, X)


@pytest.mark.parametrize("task", problems.TASKS)
@pytest.mark.parametrize("seed", range(16))
def test_exact_search_finds_the_best_splits_and_leaves(seed, task):
    X, Y, weights, params = random_case(seed, task)
    check_model(problems.fit(X, Y, task, weights, sketch=0, **params), X, Y, weights, params)


@pytest.mark.parametrize("task", problems.TASKS)
@pytest.mark.parametrize("seed", range(6))
def test_leaves_are_exact_under_a_sketch(seed, task):
    X, Y, weights, params = random_case(seed, task)
    model = problems.fit(X, Y, task, weights, sketch=1 + seed, **params)
    check_model(model, X, Y, weights, params, check_splits=False)


@pytest.mark.parametrize("sketch", [1, 2, 3, 7, 11])
def test_a_sketch_of_identical_outputs_finds_the_exact_splits(sketch):
    X, y = problems.make(outputs=1, rows=250)
    Y = y.repeat(12, axis=1)
    exact, sketched = (
        problems.fit(X, Y, sketch=width, n_estimators=5, max_depth=3, min_samples_leaf=10)
        for width in (0, sketch)
    )
    np.testing.assert_array_equal(sketched.predict(X), exact.predict(X))


def test_sketched_gain_is_on_average_the_exact_gain():
    X = np.arange(200.0)[:, None] >= 100
    Y = np.random.default_rng(0).normal(size=(200, 10)) + X * np.arange(10)

    def gain(**params):
        return (
            problems.fit(X, Y, n_estimators=1, max_depth=1, **params)
            .parts[0]
            .trees.arrays["gain"][0]
        )

    sketched = np.mean([gain(sketch=3, random_state=seed) for seed in range(200)])
    assert sketched == pytest.approx(gain(sketch=0), rel=0.12)


def test_ties_go_to_the_lowest_feature_and_threshold():
    x = np.arange(40.0)
    # The later copies have more bins, which moves them ahead in the histograms' layout.
    X = np.c_[np.ones(40), x >= 20, np.tile(x[:, None], 70)]
    assert problems.fit(X, x >= 20, n_estimators=1).parts[0].trees.arrays["feature"][0] == 1
    ends = np.isin(x, [0, 39]).astype(float)
    assert (
        problems.fit(x[:, None], ends, n_estimators=1).parts[0].trees.arrays["threshold"][0] == 0.5
    )
