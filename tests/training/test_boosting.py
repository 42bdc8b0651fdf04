import numpy as np
import pytest

from manyleaf import CancelledError, InputError, ManyleafRegressor
from tests import problems


def measured(model, X, Y, weights):
    answers, targets = model.predict(X), problems.as_outputs(model, Y)
    if model.schema.task == "regression":
        return np.sqrt(np.average((answers - targets) ** 2, axis=0, weights=weights))
    losses = -np.log(np.where(targets, answers, 1 - answers))
    if model.output_map.links[0][0] == "softmax":
        losses *= targets
    return np.average(losses, axis=0, weights=weights)


@pytest.mark.parametrize("task", problems.TASKS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_curves_hold_each_outputs_loss_after_each_round(task, is_weighted):
    X, Y = problems.make(task, rows=3000, outputs=5)
    weights = np.random.default_rng(0).uniform(1, 3, 3000) if is_weighted else np.ones(3000)
    own, other = ((X[rows], Y[rows], weights[rows]) for rows in (slice(2000), slice(2000, None)))
    given = own[2] if is_weighted else None
    curves = problems.fit(*own[:2], task, given, other, n_estimators=20).curves
    assert curves.training.shape[0] == curves.validation.shape[0] == 20
    for rounds in (1, 20):
        model = problems.fit(*own[:2], task, given, n_estimators=rounds)
        np.testing.assert_allclose(curves.training[rounds - 1], measured(model, *own), rtol=1e-4)
        np.testing.assert_allclose(
            curves.validation[rounds - 1], measured(model, *other), rtol=1e-4
        )


def test_early_stopping_keeps_the_best_round():
    X, Y = problems.make(rows=400)
    params = {"early_stopping": True, "n_estimators": 2000, "n_iter_no_change": 15}
    model = problems.fit(X[:200], Y[:200], eval_set=(X[200:], Y[200:]), **params)
    overall = (model.curves.validation / Y[:200].std(axis=0)).mean(axis=1)
    assert model.n_trees == overall.argmin() + 1 == len(overall) - 15
    assert model.report.loss == pytest.approx(overall.min())
    assert model.report.held_out_rows == 200
    np.testing.assert_allclose(
        list(model.report.scores.values()), measured(model, X[200:], Y[200:], None), rtol=1e-4
    )


def test_plain_stops_early_on_a_share_that_it_does_not_fit():
    X, Y = problems.make(rows=400)
    model = problems.fit(X, Y, early_stopping=True, validation_fraction=0.25)
    assert (model.report.rows, model.report.held_out_rows) == (300, 100)
    assert model.parts[0].trees.arrays["cover"][0] == 300


def test_a_value_that_is_set_wins_over_the_preset():
    X, Y = problems.make()
    model = problems.fit(X, Y, preset="auto", n_estimators=7, early_stopping=False, max_depth=1)
    assert (model.n_trees, len(model.parts[0].trees.arrays["left"])) == (7, 21)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_auto_trains_on_a_handful_of_rows(rows):
    X, y = np.arange(float(rows))[:, None], np.arange(float(rows))
    np.testing.assert_allclose(problems.fit(X, y, preset="auto").predict(X)[:, 0], y, atol=0.05)


def test_holding_out_every_row_is_refused():
    with pytest.raises(InputError, match="validation_fraction"):
        problems.fit([[1.0]], [2.0], early_stopping=True)


def test_a_wild_validation_target_does_not_break_the_model():
    X, y = problems.step()
    model = problems.fit(X, y, eval_set=(X, np.r_[1e300, y[1:]]))
    assert np.isfinite(model.report.loss)


def test_progress_rises_through_both_stages():
    seen = []
    ManyleafRegressor().fit(*problems.make(), on_progress=seen.append)
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert (seen[0].stage, seen[-1].stage, fractions[-1]) == ("fit", "refit", 1)
    assert seen[0].validation_loss > seen[20].validation_loss


def test_the_callback_cancels_and_leaves_the_earlier_model():
    estimator = ManyleafRegressor(preset="plain").fit(*problems.make())
    before = estimator.model_
    with pytest.raises(CancelledError, match="round 3"):
        estimator.fit(*problems.make(), on_progress=lambda progress: progress.round == 3)
    assert estimator.model_ is before
