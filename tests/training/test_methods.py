"""AdaBoost, forests, out-of-bag scores, and models continued or cut short."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import AdaBoostClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

from manyleaf import InputError, ManyleafClassifier, ManyleafRegressor, Model
from tests import naive, problems


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(("depth", "rate"), [(1, 1.0), (2, 0.5)])
def test_adaboost_agrees_with_scikit_learns(task, depth, rate):
    X, y = problems.make(task, rows=250, missing=0)
    shared = {"n_estimators": 25, "learning_rate": rate}
    peer = AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=depth), random_state=0, **shared
    ).fit(X, y)
    model = problems.fit_everywhere(X, y, task, method="adaboost", max_depth=depth, **shared)
    rounds = model.report.adaboost["target"]
    np.testing.assert_allclose(rounds.errors, peer.estimator_errors_, rtol=1e-6)
    np.testing.assert_allclose(rounds.votes, peer.estimator_weights_, rtol=1e-6)
    assert model.schema.labels(model.predict(X)) == peer.predict(X).tolist()


def test_adaboost_points_at_mislabelled_rows():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y, flipped = X[:, 0] > 0, np.flatnonzero(abs(X[:, 0]) > 1)[:4]
    y[flipped] ^= True
    suspects = (
        problems.fit(X, y, "binary", method="adaboost").report.adaboost["target"].suspect_rows
    )
    assert sorted(suspects[:4]) == (flipped + 1).tolist()


def test_adaboost_ends_with_a_perfect_tree_and_takes_each_label_alone():
    X, y = problems.step()
    Y = np.c_[y, np.arange(200) % 50 < 25]
    model = problems.fit(X, Y, "multilabel", method="adaboost", max_depth=2, eval_set=(X, Y))
    assert [len(part.trees) for part in model.parts] == [1, 100]
    np.testing.assert_array_equal(model.predict(X) > 0.5, Y)
    assert model.report.metrics["accuracy"].overall == 1


def test_a_forest_is_as_good_as_scikit_learns_and_knows_it():
    X, Y = problems.make(rows=2500, missing=0)
    model = problems.fit(X[:1500], Y[:1500], method="forest", n_estimators=50)
    peer = RandomForestRegressor(50, random_state=0).fit(X[:1500], Y[:1500] / Y.std(axis=0))
    errors = metrics.root_mean_squared_error(
        Y[1500:], model.predict(X[1500:]), multioutput="raw_values"
    )
    peer_error = metrics.root_mean_squared_error(Y[1500:] / Y.std(axis=0), peer.predict(X[1500:]))
    assert (errors / Y.std(axis=0)).mean() < 1.03 * peer_error
    assert (model.report.held_out, model.report.held_out_rows) == ("out of bag", 1500)
    np.testing.assert_allclose(list(model.report.scores.values()), errors, rtol=0.1)
    assert model.report.metrics["rmse"].outputs == pytest.approx(model.report.scores, rel=1e-4)


@pytest.mark.parametrize("task", problems.TASKS[1:])
def test_a_forest_averages_its_leaves_class_shares(task):
    X, Y = problems.make(task)
    params = {"method": "forest", "subsample": 1, "max_depth": 2, "n_estimators": 3}
    model = problems.fit_everywhere(X, Y, task, **params)
    outputs, expected = problems.as_outputs(model, Y), 0
    for tree in naive.each_tree(model):
        shares = np.zeros(outputs.shape)
        for rows in naive.rows_by_node(tree, X).values():
            shares[rows] = outputs[rows].mean(axis=0)
        expected += shares / 3
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_out_of_bag_improvement_turns_negative_when_boosting_overfits(task):
    X, Y = problems.make(task, rows=2000)
    model = problems.fit_everywhere(
        X[:1500],
        Y[:1500],
        task,
        subsample=0.5,
        oob_score=True,
        n_estimators=60,
        learning_rate=0.3,
        eval_set=(X[1500:], Y[1500:]),
    )
    falls, curve = model.curves.out_of_bag, model.curves.validation
    np.testing.assert_allclose(falls[1].sum(), (curve[0] - curve[1]).sum(), rtol=0.25)
    assert (falls[40:].sum(axis=0) < 0).all()


def test_a_forest_learns_a_target_that_is_mostly_missing():
    X, Y = problems.make(rows=2000, missing=0)
    gappy = Y.copy()
    gappy[np.arange(2000) % 5 > 0, 0] = np.nan
    answers = problems.fit(X, gappy, method="forest", n_estimators=20).predict(X)
    assert np.polyfit(Y[:, 0], answers[:, 0], 1)[0] > 0.6


def test_related_rows_get_no_out_of_bag_score():
    X, Y = problems.make()
    forest = ManyleafRegressor(method="forest", n_estimators=5).fit(
        X, Y, groups=np.arange(300) // 6
    )
    assert forest.model_.report.held_out is None


def test_sampled_adaboost_goes_on_after_a_useless_tree():
    X, y = problems.make("binary", rows=60)
    rounds = problems.fit(X, y, "binary", method="adaboost", subsample=0.2).report.adaboost[
        "target"
    ]
    assert (min(rounds.votes), len(rounds.votes)) == (0, 100)


def test_a_continuation_keeps_constraints_and_order_and_claims_no_held_out_rows():
    X, y = problems.step()
    frame = pd.DataFrame({"x": X[:, 0], "day": X[:, 0]})
    first = ManyleafRegressor(monotone_constraints={"x": 1, "day": 1}).fit(
        frame, y, time_column="day"
    )
    second = ManyleafRegressor().fit(frame, -y, init_model=first)
    assert (np.diff(second.predict(frame)).min(), second.model_.report.held_out) == (0, None)
    assert second.model_.first_rounds(3).n_rounds == 3
    report = ManyleafRegressor(early_stopping=True).fit(frame, y, init_model=first).model_.report
    assert (report.held_out, report.data.time_column) == ("latest rows", "day")
    with pytest.raises(InputError, match='"nope": not found'):
        ManyleafRegressor().fit(frame, y, init_model=first, weight_column="nope")
    with pytest.raises(InputError, match="comes from init_model"):
        ManyleafRegressor(monotone_constraints={"x": -1}).fit(frame, y, init_model=first)


@pytest.mark.parametrize("groups", [None, np.arange(200) % 10])
def test_a_continuation_refuses_the_options_that_its_schema_has_settled(groups):
    X, y = problems.step()
    frame, estimator = pd.DataFrame({"x": X[:, 0]}), ManyleafRegressor(preset="plain")
    first = estimator.fit(frame, y).model_
    assert estimator.fit(frame, y, groups=groups, init_model=first).model_.n_rounds == 200
    with pytest.raises(InputError, match="kinds comes from init_model"):
        estimator.fit(frame, y, groups=groups, init_model=first, kinds={"x": "category"})


STAGED = [
    ("regression", {"quantiles": [0.2, 0.8]}),
    ("regression", {"method": "forest"}),
    ("multiclass", {}),
    ("binary", {"method": "adaboost"}),
    ("multilabel", {"output_groups": "per_output"}),
]


@pytest.mark.parametrize(("task", "params"), STAGED)
def test_a_stage_is_the_model_of_that_many_rounds(task, params):
    X, Y = problems.make(task)
    X = (
        pd.DataFrame(X)
        .assign(word=np.array(list("abcdefg"))[(X[:, 0] + 3).astype(int) % 7])
        .drop(columns=0)
    )
    model, short = (problems.fit(X, Y, task, n_estimators=n, **params) for n in (6, 4))
    stages = list(model.staged_predict(X))
    assert len(stages) == 6
    np.testing.assert_allclose(stages[3], short.predict(X), rtol=1e-5, atol=1e-6)
    cut = Model.from_bytes(model.first_rounds(4).to_bytes())
    np.testing.assert_allclose(cut.predict(X), short.predict(X), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("task", "params"),
    [("regression", {}), ("regression", {"loss": "gamma"}), ("binary", {}), ("multiclass", {})],
)
def test_continuing_on_the_same_rows_is_training_for_longer(task, params):
    X, Y = problems.make(task)
    Y = abs(Y) if task == "regression" else Y
    kind = ManyleafRegressor if task == "regression" else ManyleafClassifier
    shared = {"preset": "plain", "max_depth": 2, "sketch": 0, "min_samples_leaf": 9}
    first = kind(n_estimators=4, **shared, **params).fit(X, Y)
    before = first.model_.to_bytes()
    both = kind(n_estimators=3, **shared).fit(X, Y, init_model=Model.from_bytes(before)).model_
    whole = problems.fit(X, Y, task, n_estimators=7, **shared, **params)
    np.testing.assert_allclose(
        Model.from_bytes(both.to_bytes()).predict(X), whole.predict(X), rtol=1e-4, atol=1e-4
    )
    np.testing.assert_array_equal(both.first_rounds(4).predict(X), first.model_.predict(X))
    assert (both.n_rounds, first.model_.to_bytes()) == (7, before)


def test_a_continued_model_learns_new_rows_and_keeps_its_own_statistics():
    random = np.random.default_rng(0)
    codes = random.integers(400, size=8000)
    X, y = pd.DataFrame({"shop": [f"s{code}" for code in codes]}), codes % 2 * 1.0
    first = ManyleafRegressor().fit(X, y)
    second = ManyleafRegressor().fit(X, y + 5 * (codes % 3 == 0), init_model=first)
    assert abs(second.predict(X) - y - 5 * (codes % 3 == 0)).mean() < 0.1
    np.testing.assert_array_equal(second.predict(X, rounds=first.model_.n_rounds), first.predict(X))
    with pytest.raises(InputError, match="trained with loss squared_error"):
        ManyleafRegressor(loss="poisson").fit(X, y, init_model=first)


@pytest.mark.parametrize("method", ["gbdt", "adaboost"])
def test_early_stopping_can_watch_a_metric(method):
    X, y = problems.make("binary", rows=900)
    own = {
        "method": method,
        "early_stopping": True,
        "n_iter_no_change": 9,
        "eval_set": (X[500:], y[500:]),
    }
    named = problems.fit(X[:500], y[:500], "binary", eval_metric="auc", **own)
    curve = named.curves.eval_metric
    assert named.n_rounds == curve.argmax() + 1 == len(curve) - 9
    assert curve.max() == pytest.approx(
        metrics.roc_auc_score(y[500:], named.predict(X[500:])[:, 1]), abs=1e-4
    )
    custom = problems.fit(
        X[:500],
        y[:500],
        "binary",
        eval_metric=lambda truth, p: -metrics.roc_auc_score(truth[:, 1], p[:, 1]),
        **own,
    )
    assert custom.n_rounds == named.n_rounds


def test_the_reports_metrics_are_those_of_the_held_out_answers():
    X, y = problems.make("multiclass", rows=900)
    model = problems.fit(
        X[:500], y[:500], "multiclass", eval_set=(X[500:], y[500:]), n_estimators=9
    )
    answers, y = model.predict(X[500:]), y[500:]
    expected = {
        "log_loss": metrics.log_loss(y, answers),
        "auc": metrics.roc_auc_score(y, answers, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(y, answers),
        "accuracy": metrics.accuracy_score(y, answers.argmax(axis=1)),
        "f1": metrics.f1_score(y, answers.argmax(axis=1), average="macro"),
    }
    assert {name: own.overall for name, own in model.report.metrics.items()} == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("regression", {"method": "adaboost"}, "adaboost needs classes"),
        ("regression", {"method": "forest", "loss": "huber"}, "forest has no choice of loss"),
        ("regression", {"method": "forest", "learning_rate": 0.1}, "learning_rate does not apply"),
        ("regression", {"huber_delta": 2}, "huber_delta needs loss huber"),
        ("regression", {"loss": "huber", "quantiles": [0.5]}, "quantiles needs loss quantile"),
        ("regression", {"quantiles": [0.9, 0.1]}, "rising order"),
        ("regression", {"class_weight": "balanced"}, "class_weight needs loss log_loss"),
        ("regression", {"loss": {"target_9": "gamma"}}, '"target_9", which is not a target'),
        ("regression", {"loss": {"target_1": "cox"}}, "cox cannot share a model"),
        ("regression", {"loss": "cox"}, "cox needs two targets"),
        ("regression", {"output_weights": [1, 2]}, "2 values for 3 targets"),
        ("regression", {"output_weights": [0, 0, 0]}, "weight above zero"),
        ("regression", {"output_groups": [["target_1"], ["target_1"]]}, '"target_1" twice'),
        ("regression", {"leaf_selection": "joint"}, "leaf_selection needs leaf_outputs"),
        ("regression", {"oob_score": True}, "oob_score needs subsample"),
        ("regression", {"freeze_outputs": True}, "freeze_outputs needs early_stopping"),
        ("regression", {"eval_metric": "mae"}, "eval_metric needs early_stopping"),
        ("regression", {"eval_metric": "auc", "preset": "auto"}, "choose from rmse, mae, r2"),
        ("regression", {"principal_components": 2, "loss": "huber"}, "needs loss squared_error"),
        ("regression", {"monotone_constraints": [1] * 6, "sketch": 1}, "needs the exact search"),
        (
            "regression",
            {"monotone_constraints": [1] * 6, "leaf_outputs": 1},
            "cannot work together",
        ),
        (
            "regression",
            {"n_iter_no_change": 5, "early_stopping": False},
            "n_iter_no_change needs early_stopping",
        ),
        ("regression", {"principal_components": 1.0}, "parameter principal_components"),
        ("regression", {"leaf_outputs": 1, "output_groups": "per_output"}, "several outputs share"),
        ("regression", {"linear_term": True, "loss": "huber"}, "linear_term needs method gbdt"),
        ("multiclass", {"method": "forest", "reg_alpha": 1}, "would not add up to 1"),
        ("multiclass", {"method": "forest", "majority_fraction": 0.5}, "does not apply"),
        ("multiclass", {"monotone_constraints": [1] * 6}, "three or more classes"),
        ("multiclass", {"output_groups": "per_output"}, "classes share their trees"),
        ("multiclass", {"class_weight": {7: 2}}, '"7", which is not a class'),
        ("multiclass", {"loss": "poisson"}, "poisson does not suit a multiclass task"),
    ],
)
def test_what_cannot_work_is_refused_by_name(task, params, message):
    with pytest.raises(InputError, match=message):
        problems.fit(*problems.make(task), task, **params)
