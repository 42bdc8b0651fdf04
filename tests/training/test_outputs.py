"""The controls over which outputs share what."""

import numpy as np
import pytest

from manyleaf import Model
from manyleaf.core.leaves import SparseLeaves
from tests import naive, problems


def splits(model):
    return [model.parts[0].trees.arrays[name].tolist() for name in ("feature", "threshold")]


@pytest.mark.parametrize("task", ["regression", "multilabel"])
@pytest.mark.parametrize("outputs", [2, 9])
def test_an_output_of_weight_zero_has_no_say_in_the_splits(task, outputs):
    X, Y = problems.make(task, rows=600, outputs=outputs)
    params = {"n_estimators": 8, "max_depth": 3, "min_samples_leaf": 15}
    weighted = problems.fit_everywhere(X, Y, task, output_weights=np.eye(outputs)[0], **params)
    assert splits(weighted) == splits(problems.fit(X, Y[:, 0], task, **params))
    assert weighted.predict(X)[:, 1].std() > 0


def test_an_outputs_weight_multiplies_its_gain():
    X, Y = problems.make(outputs=1)
    once, weighed = (
        problems.fit(X, Y.repeat(2, axis=1), n_estimators=1, output_weights=weights)
        for weights in ([1, 0], {"target_2": 4})
    )
    gains = [model.parts[0].trees.arrays["gain"][0] for model in (once, weighed)]
    assert gains[1] == pytest.approx(5 * gains[0])


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_a_cells_weight_counts_for_its_own_output_alone(task):
    X, Y = problems.make(task, outputs=2)
    weights = np.random.default_rng(0).integers(1, 5, Y.shape)
    params = {"n_estimators": 5, "output_groups": "per_output", "min_samples_leaf": 9}
    by_cell = problems.fit_everywhere(X, Y, task, weights, **params).predict(X)
    for output in range(2):
        by_row = problems.fit(X, Y, task, weights[:, output], **params).predict(X)
        np.testing.assert_allclose(by_cell[:, output], by_row[:, output], rtol=1e-4)


def counted_gain(sides, gradients, hessians, kept, is_joint):
    def scores(chosen):
        return (chosen @ gradients) ** 2 / (chosen @ hessians + 1)

    def best(values):
        return np.sort(values, axis=-1)[..., -kept:].sum(axis=-1)

    left, right = scores(sides * 1.0), scores(1.0 - sides)
    children = best(left + right) if is_joint else best(left) + best(right)
    return children - best(scores(np.ones(len(gradients))))


@pytest.mark.parametrize("selection", ["per_child", "joint"])
@pytest.mark.parametrize("task", ["regression", "multilabel"])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_leaves_keep_and_count_only_their_best_outputs(selection, task, seed):
    X, Y = problems.make(task, outputs=9, seed=seed)
    params = {"n_estimators": 1, "max_depth": 1, "leaf_outputs": 3, "leaf_selection": selection}
    model = problems.fit_everywhere(X, Y, task, **params)
    (tree,) = naive.each_tree(model)
    g, h = naive.gradients_and_hessians(model, np.zeros(Y.shape), Y)
    best = counted_gain(naive.every_split(X, 1), g, h, 3, selection == "joint").max()
    assert tree["gain"][0] == pytest.approx(best, rel=1e-3)
    rows = naive.rows_by_node(tree, X)
    scores = np.array([g[rows[n]].sum(axis=0) ** 2 / (h[rows[n]].sum(axis=0) + 1) for n in (1, 2)])
    scores = scores + scores[::-1] if selection == "joint" else scores
    np.testing.assert_array_equal(tree["values"][1:] != 0, scores >= np.sort(scores)[:, -3:-2])


def test_sparse_leaves_are_stored_and_walked_as_such():
    X, Y = problems.make(outputs=200)
    dense = problems.fit(X, Y, n_estimators=20)
    sparse = problems.fit_everywhere(X, Y, n_estimators=20, leaf_outputs=4)
    assert isinstance(sparse.parts[0].leaves, SparseLeaves)
    assert len(sparse.to_bytes()) < len(dense.to_bytes()) / 4
    np.testing.assert_allclose(sparse.predict(X), naive.predict(sparse, X), rtol=1e-12)


@pytest.mark.parametrize(
    "params",
    [{}, {"principal_components": 12}, {"method": "forest"}, {"output_groups": "per_output"}],
)
def test_pruning_stays_within_its_error(params):
    X, Y = problems.make(outputs=30)
    Y[:, 1:] += 1e3 * Y.std(axis=0)[1:] * (np.arange(300)[:, None] == np.arange(29) % 2)
    whole = problems.fit(X, Y, n_estimators=40, **params)
    pruned = problems.fit(X, Y, n_estimators=40, prune_error=0.5, **params)
    change = abs(pruned.predict(X) - whole.predict(X)) / Y.std(axis=0)
    assert 0 < change.max() <= 0.5
    np.testing.assert_array_equal(
        Model.from_bytes(whole.pruned(0.5).to_bytes()).predict(X), pruned.predict(X)
    )
    assert len(whole.pruned(20).to_bytes()) < len(whole.to_bytes())


def test_leaf_shrinkage_is_stronger_for_the_noisier_output():
    X, y = problems.step()
    Y = np.c_[y, y + np.random.default_rng(0).normal(size=200)]
    params = {"n_estimators": 1, "max_depth": 1, "reg_lambda": 0}
    free = problems.fit(X, Y, **params).parts[0].leaves.values
    shrunk = problems.fit_everywhere(X, Y, leaf_shrinkage=100, **params).parts[0].leaves.values
    variances = np.array([Y[:100].var(axis=0), Y[100:].var(axis=0)]) / Y.var(axis=0)
    np.testing.assert_allclose(shrunk / free, 1 / (1 + variances), rtol=0.02)


@pytest.mark.parametrize("wanted", [2, 0.95])
def test_principal_components_answer_in_the_original_columns(wanted):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    clean = (
        np.sin(X[:, :2]) @ np.linalg.qr(random.normal(size=(12, 2)))[0].T * 10.0 ** np.arange(12)
    )
    noise = 0.1 * clean.std(axis=0) * random.normal(size=clean.shape)
    model = problems.fit_everywhere(
        X, clean + noise + 7, principal_components=wanted, early_stopping=True
    )
    components = model.report.components
    assert (components.count, model.parts[0].leaves.width) == (2, 2)
    assert components.variance_kept == pytest.approx(0.992, abs=0.002)
    errors = np.array(list(components.reconstruction_errors.values()))
    np.testing.assert_allclose(errors / noise.std(axis=0), 0.91, atol=0.09)
    assert ((model.predict(X) - 7 - clean).std(axis=0) < 0.1 * clean.std(axis=0)).all()
    scores = np.array(list(model.report.scores.values())) / clean.std(axis=0)
    assert model.report.loss == pytest.approx(np.sqrt((scores**2).mean()), rel=0.03)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
@pytest.mark.parametrize(
    ("output_groups", "groups"),
    [("per_output", [[0], [1], [2], [3]]), ([["target_4", "target_2"]], [[1, 3], [0, 2]])],
)
def test_a_group_of_outputs_gets_the_trees_that_it_would_alone(task, output_groups, groups):
    X, Y = problems.make(task, outputs=4)
    model = problems.fit_everywhere(X, Y, task, output_groups=output_groups, n_estimators=6)
    assert (model.n_trees, model.n_rounds) == (6 * len(groups), 6)
    for own in groups:
        alone = problems.fit(X, Y[:, own], task, n_estimators=6).predict(X)[:, -len(own) :]
        np.testing.assert_allclose(model.predict(X)[:, own], alone, rtol=1e-6)


@pytest.mark.parametrize(
    "params",
    [
        {"preset": "auto"},
        {"early_stopping": True, "n_estimators": 500},
        {"preset": "auto", "output_groups": "per_output"},
    ],
)
def test_an_output_of_pure_noise_stops_early_while_the_other_goes_on(params):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 5))
    Y = np.c_[np.sin(2 * X[:, 0]) * X[:, 1], random.normal(size=3000)]
    model = problems.fit(X[:2000], Y[:2000], **params)
    clean, noise = model.report.best_rounds.values()
    assert clean > 10 * noise
    lowest = model.curves.validation.min(axis=0)
    np.testing.assert_allclose(list(model.report.scores.values()), lowest, rtol=0.3)
    answers = model.predict(X[2000:])
    assert answers[:, 1].std() < 0.12
    assert (answers[:, 0] - Y[2000:, 0]).std() < 0.25


def test_without_freezing_all_outputs_stop_together():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 5))
    model = problems.fit(
        X, np.c_[X[:, 0], random.normal(size=1000)], preset="auto", freeze_outputs=False
    )
    assert len(set(model.report.best_rounds.values())) == 1


def test_a_target_of_weight_zero_keeps_its_rounds_when_the_others_freeze():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 4))
    Y = np.c_[X[:, 0] + random.normal(size=600), 2 * X[:, 0]]
    model = problems.fit(X, Y, early_stopping=True, n_estimators=500, output_weights=[1, 0])
    first, second = model.report.best_rounds.values()
    assert first == second > 10
    assert model.report.scores["target_2"] < 0.5
