"""What auto and best choose, and what they report."""

import time

import numpy as np
import pandas as pd
import pytest

from manyleaf import InputError, ManyleafRegressor, Model
from manyleaf.tables.examples import Examples
from manyleaf.training.holdout import cross_folds
from manyleaf.training.subsets import Subset
from tests import naive, problems
from tests.training.test_holdout import problem


def weights(model):
    return {own.recipe: own.weight for own in model.report.attempts if own.weight}


def linear(rows=600, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 12))
    return X, X @ np.random.default_rng(9).normal(size=(12, 3)) + 0.1 * random.normal(
        size=(rows, 3)
    )


def test_linear_targets_get_a_ridge_start_that_no_wild_input_can_blow_up():
    (X, Y), (new, truth) = linear(), linear(seed=1)
    X[::50, 3] = np.nan
    model = Model.from_bytes(problems.fit(X, Y, preset="auto").to_bytes())
    assert all(name.startswith("ridge start") for name in weights(model))
    assert (model.predict(new) - truth).std() < 0.25
    new[:3, 0] = 1e300, -np.inf, np.nan
    assert abs(model.predict(new)).max() < 1.5 * abs(Y).max()
    np.testing.assert_allclose(model.predict(new), naive.predict(model, new), atol=1e-12)
    np.testing.assert_array_equal(model.predict(new[5:6]), model.predict(new)[5:6])
    np.testing.assert_allclose(list(model.staged_predict(new))[-1], model.predict(new), atol=1e-5)


def test_a_linear_term_is_the_same_everywhere_and_survives_a_continuation():
    X, Y = linear()
    first = problems.fit_everywhere(X, Y + 1e9, linear_term=True, n_estimators=3)
    second = ManyleafRegressor(n_estimators=3).fit(X, Y + 1e9, init_model=first)
    assert (second.predict(X) - 1e9 - Y).std() < (first.predict(X) - 1e9 - Y).std() < 0.12


def test_outputs_with_their_own_features_get_their_own_trees():
    X = np.random.default_rng(0).uniform(-1, 1, size=(5000, 12))
    Y = np.exp(3 * X[:, :6] * X[:, 6:])
    assert weights(problems.fit(X, Y, preset="auto", n_estimators=200))["per output"] > 0.5


@pytest.mark.parametrize("task", problems.TASKS)
def test_a_blend_is_no_worse_than_its_best_recipe_and_is_one_model(task):
    X, Y = problems.make(task, rows=900)
    held_out = X[600:], Y[600:]
    model = problems.fit_everywhere(
        X[:600], Y[:600], task, preset="auto", eval_set=held_out, n_estimators=110
    )
    report = model.report
    assert report.loss <= min(own.loss for own in report.attempts if own.finished) + 1e-6
    assert sum(weights(model).values()) == pytest.approx(1)
    assert len(weights(model)) <= 3 < len(report.attempts)
    measured = report.metrics["rmse" if task == "regression" else "log_loss"].outputs
    errors = naive.predict(model, held_out[0]) - problems.as_outputs(model, held_out[1])
    expected = (
        np.sqrt((errors**2).mean(axis=0))
        if task == "regression"
        else -np.log(1 - abs(errors)).mean(axis=0)
    )
    np.testing.assert_allclose(list(measured.values()), expected, rtol=1e-5)


def test_recipes_that_fall_behind_are_dropped():
    attempts = problems.fit(*linear(5000), preset="auto").report.attempts
    assert {own.rounds for own in attempts if not own.finished} == {100}


@pytest.mark.parametrize(
    ("rows", "params", "held_out", "count"),
    [
        (400, {}, "cross-validation", 400),
        (400, {"validation_fraction": 0.2}, "random", 80),
        (4000, {}, "random", 600),
    ],
)
def test_auto_chooses_on_held_out_rows_and_then_fits_all(rows, params, held_out, count):
    X, Y = problems.make(rows=rows)
    model = problems.fit(X, Y, preset="auto", subsample=1, n_estimators=30, **params)
    report = model.report
    assert (report.held_out, report.held_out_rows, report.refitted) == (held_out, count, True)
    assert {part.trees.arrays["cover"][0] for part in model.parts} == {rows} == {report.rows}


def test_best_averages_its_folds_models():
    X, Y = problems.make(rows=1400)
    auto, best = (problems.fit(X[:400], Y[:400], preset=preset) for preset in ("auto", "best"))
    errors = [((model.predict(X[400:]) - Y[400:]) / Y.std(axis=0)).std() for model in (auto, best)]
    assert (len(best.parts) % 5, best.report.refitted, best.report.rows) == (0, False, 400)
    assert errors[1] < 1.02 * errors[0]
    assert np.mean(list(best.report.scores.values()) / Y.std(axis=0)) == pytest.approx(
        errors[1], rel=0.15
    )


@pytest.mark.parametrize("seed", range(3))
def test_folds_hold_each_row_out_once_with_its_group_or_by_class(seed):
    classes, groups = np.arange(300) % 30 == 0, np.random.default_rng(seed).integers(40, size=300)
    schema, examples = problem(classes * 1, "multiclass")
    by_class = cross_folds(schema, Subset(examples, None), 5, seed)
    assert [classes[held.rows].sum() for _, held in by_class] == [2] * 5
    grouped = Examples(examples.features, examples.targets, groups=groups)
    by_group = cross_folds(schema, Subset(grouped, None), 5, seed)
    assert sorted(row for _, held in by_group for row in held.rows) == list(range(300))
    assert all(set(groups[a.rows]).isdisjoint(groups[b.rows]) for a, b in by_group)


def test_rows_in_time_are_never_cross_validated():
    X, Y = linear(300)
    frame = pd.DataFrame(X).add_prefix("x").assign(day=np.arange(300))
    model = (
        ManyleafRegressor(preset="best", n_estimators=20).fit(frame, Y, time_column="day").model_
    )
    assert (model.report.held_out, model.report.refitted) == ("latest rows", True)


@pytest.mark.parametrize("preset", ["plain", "auto", "best"])
def test_a_time_limit_returns_the_best_model_so_far(preset, monkeypatch):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    X, Y = problems.make(rows=5000)
    model = problems.fit(
        X, Y, preset=preset, n_estimators=5000, learning_rate=0.02, time_limit=600, n_jobs=1
    )
    assert next(ticks) < 620
    assert "stopped by time_limit" in model.report.findings
    assert ((model.predict(X) - Y) / Y.std(axis=0)).std() < 0.8


def test_a_target_that_was_never_negative_gets_no_negative_answer():
    X, Y = linear()
    Y[:, :2] = Y[:, :2].clip(0)
    fit = {"preset": "auto", "n_estimators": 60}
    assert (problems.fit(X, Y, **fit).predict(X).min(axis=0) >= 0).tolist() == [True, True, False]
    bounds = {"target_1": [None, None], "target_3": [-1, 2]}
    answers = Model.from_bytes(problems.fit(X, Y, output_bounds=bounds, **fit).to_bytes()).predict(
        X
    )
    assert (answers[:, 0].min() < 0, answers[:, 2].min(), answers[:, 2].max()) == (True, -1, 2)
    with pytest.raises(InputError, match="lower bound above"):
        problems.fit(X, Y, output_bounds=[1, 0])


def test_new_negative_targets_lift_a_continued_models_bound():
    X, y = problems.step()
    first = ManyleafRegressor().fit(X, y)
    assert ManyleafRegressor().fit(X, y - 5, init_model=first).predict(X).min() < -4.9


def test_the_report_sets_scores_beside_a_baseline_and_says_what_is_wrong():
    X, Y = linear(1000)
    Y[:, 2] = np.random.default_rng(5).normal(size=1000)
    Y[::7, 1] = np.nan
    report = problems.fit(X, Y, preset="auto", n_estimators=40, linear_term=False).report
    np.testing.assert_allclose(list(report.baseline.values()), np.nanstd(Y, axis=0), rtol=1e-5)
    np.testing.assert_allclose(report.correlations, pd.DataFrame(Y).corr(), atol=1e-3)
    _, unlearned, unfinished = sorted(report.findings)
    assert unlearned.endswith('constant on the held-out rows: "target_3"')
    assert unfinished.startswith("stopped at the round limit")


def test_a_feature_that_almost_equals_a_target_is_reported():
    X, Y = linear()
    X[:, 4] = Y[:, 1] * 3 + 0.1 * X[:, 4]
    (finding,) = problems.fit(
        X, Y, early_stopping=True, learning_rate=0.5, n_estimators=999
    ).report.findings
    assert finding.startswith('feature "column_5" almost equals target "target_2"')


def test_clusters_of_targets_are_tried_as_groups():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, size=(4000, 6))
    Y = np.exp(3 * X[:, :3] * X[:, 3:]).repeat(2, axis=1) + 0.1 * random.normal(size=(4000, 6))
    attempts = {
        own.recipe: own
        for own in problems.fit(X, Y, preset="auto", n_estimators=150).report.attempts
    }
    assert sorted(attempts["grouped"].settings["output_groups"])[0] == ["target_1", "target_2"]
    assert attempts["grouped"].loss < attempts["sampled"].loss


@pytest.mark.parametrize("method", ["gbdt", "forest"])
def test_cross_validation_gives_each_outputs_mean_and_spread(method):
    X, Y = problems.make()
    params = {"method": method, "n_estimators": 9, "subsample": 1, "max_features": 1}
    model = problems.fit_everywhere(X, Y, cv_folds=3, **params)
    schema, examples = problem(Y)
    errors = []
    for fitted, held in cross_folds(schema, Subset(examples, None), 3, 0):
        answers = problems.fit(X[fitted.rows], Y[fitted.rows], **params).predict(X[held.rows])
        errors.append(np.sqrt(((answers - Y[held.rows]) ** 2).mean(axis=0)))
    found = [(own.mean, own.std) for own in model.report.folds.values()]
    np.testing.assert_allclose(
        found, np.c_[np.mean(errors, axis=0), np.std(errors, axis=0, ddof=1)], rtol=1e-3
    )
    np.testing.assert_array_equal(model.predict(X), problems.fit(X, Y, **params).predict(X))


def test_folds_in_time_never_train_on_the_future():
    frame = pd.DataFrame({"day": np.arange(400.0)})
    estimator = ManyleafRegressor(preset="plain", cv_folds=3).fit(
        frame, frame["day"], time_column="day"
    )
    report = estimator.model_.report
    # A tree cannot go on from the last day that it saw, so each stretch is missed by 1 to 100.
    assert (report.held_out_rows, report.folds["day"].mean) == (300, pytest.approx(59, abs=3))
    with pytest.raises(InputError, match="too many rows share a time"):
        ManyleafRegressor(cv_folds=9).fit(frame // 100, frame["day"], time_column="day")


@pytest.mark.parametrize("preset", ["plain", "auto"])
def test_a_search_keeps_every_trial_and_leaves_set_values_alone(preset):
    X, Y = problems.make(rows=600)
    params = {
        "preset": preset,
        "search_trials": 6,
        "max_depth": 3,
        "n_estimators": 20,
        "eval_set": (X[400:], Y[400:]),
    }
    first, again = (problems.fit(X[:400], Y[:400], n_jobs=n, **params) for n in (1, 3))
    trials = [own for own in first.report.attempts if own.recipe.startswith("trial")]
    assert (len(trials), first.to_bytes()) == (6, again.to_bytes())
    assert len({own.settings["learning_rate"] for own in trials}) == 6
    assert not any("max_depth" in own.settings for own in trials)
    assert first.report.loss <= min(own.loss for own in trials) + 1e-6


@pytest.mark.parametrize(
    "params", [{"preset": "auto"}, {"method": "forest"}, {"early_stopping": True, "loss": "huber"}]
)
def test_intervals_cover_what_was_asked(params):
    X, Y = problems.make(rows=9000)
    Y[:3000:3, 1] = np.nan
    model = Model.from_bytes(problems.fit(X[:3000], Y[:3000], n_estimators=60, **params).to_bytes())
    for coverage in (0.6, 0.9):
        lower, upper = model.predict_interval(X[3000:], coverage)
        covered = ((lower <= Y[3000:]) & (Y[3000:] <= upper)).mean(axis=0)
        np.testing.assert_allclose(covered, coverage, atol=0.06 if coverage < 0.9 else 0.035)


def test_intervals_keep_to_the_bounds_and_to_what_the_rows_can_tell():
    X, Y = linear(100)
    estimator = ManyleafRegressor(n_estimators=20).fit(X, Y[:, 0].clip(0))
    assert estimator.predict_interval(X)[0].min() == 0
    with pytest.raises(InputError, match="too few held-out rows"):
        estimator.predict_interval(X, 0.995)
    with pytest.raises(InputError, match="had held-out rows"):
        problems.fit(X, Y).predict_interval(X)
    with pytest.raises(InputError, match="coverage is 90"):
        estimator.predict_interval(X, 90)


@pytest.mark.parametrize("rows", [200, 2500])
def test_copied_rows_do_not_flatter_the_scores(rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 4))
    y = X[:, 0] + 2 * random.normal(size=rows)
    report = problems.fit(np.tile(X, (2, 1)), np.tile(y, 2), preset="auto").report
    assert report.scores["target"] == pytest.approx(2, rel=0.15)
    assert any(finding.startswith(f"{rows:,} rows are copies") for finding in report.findings)


def test_rows_that_agree_by_chance_are_not_copies():
    X = np.random.default_rng(0).integers(12, size=(2000, 2)) * 1.0
    report = problems.fit(X, X.prod(axis=1) % 5, preset="auto", n_estimators=30).report
    assert not any("copies" in finding for finding in report.findings)


def test_slopes_that_cancel_do_not_blow_up_on_a_gap():
    random = np.random.default_rng(0)
    start, days = random.uniform(0, 1000, 500), random.uniform(0, 10, 500)
    model = problems.fit(np.c_[start, start + days], days, linear_term=True, n_estimators=5)
    assert abs(model.predict(np.c_[start, np.where(days < 5, np.nan, 1e9)]) - 5).max() < 7


def test_features_that_never_vary_give_the_mean():
    y = np.arange(200.0)
    assert problems.fit(np.ones((200, 3)), y, preset="auto").predict(
        np.ones((1, 3))
    ) == pytest.approx(99.5, abs=1)


def test_a_tiny_table_and_a_rare_class_are_cross_validated():
    X, Y = linear(4100)
    assert problems.fit(X[:45], Y[:45], preset="auto").report.held_out_rows == 45
    rare = problems.fit(X, np.arange(4100) < 9, "binary", preset="auto", n_estimators=3)
    assert rare.report.held_out == "cross-validation"


def test_a_row_that_holds_most_of_a_targets_variance_is_named():
    X, Y = linear()
    Y[5, 1] = -1e4
    findings = problems.fit(X, Y, preset="auto", n_estimators=5).report.findings
    assert [own[:50] for own in findings if own.startswith("row")] == [
        'row 6 holds most of the variance of "target_2", wh'
    ]


def test_scores_are_of_the_bounded_answers():
    X, Y = linear()
    y = np.exp(Y[:, 0] / 3)
    model = problems.fit(X, y, loss="poisson", output_bounds=[0, 1], eval_set=(X, y))
    answers = model.predict(X)[:, 0]
    assert model.report.scores["target"] == pytest.approx(
        2 * (y * np.log(y / answers) - y + answers).mean(), rel=1e-4
    )
