import numpy as np
import polars as pl
import pytest

from manyleaf import InputError, Model, inspection
from manyleaf.model.drift import Counts
from manyleaf.store import window
from tests import problems


def by_name(drift):
    return {own.name: own for own in [*drift.features, *drift.outputs]}


@pytest.mark.parametrize("rows", [200, 500, 20_000])
def test_an_unshifted_stream_raises_no_alarm_though_time_moves_on(shop, rows):
    for seed in range(1, 20):
        drift = inspection.drift(shop[0], problems.shop(rows, seed, first_day=5000))
        assert (drift.status, drift.rows) == ("stable", rows)
    assert (by_name(drift)["day"].moves_on, by_name(drift)["day"].psi) == (True, pytest.approx(0))


def test_a_shifted_feature_raises_its_own_score_and_that_of_its_output(shop):
    live = problems.shop(2000, 1).with_columns(pl.col("heat") + 5)
    drift = inspection.drift(Model.from_bytes(shop[0].to_bytes()), live)
    assert [name for name, own in by_name(drift).items() if own.drifted] == ["heat", "ices"]
    shares = np.array([[own.training, own.live] for own in drift.features[0].bins]).T
    psi = ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()
    assert (drift.status, drift.features[0].psi) == ("drifted", pytest.approx(psi, rel=0.02))


def test_gaps_and_unseen_categories_are_told_apart(shop):
    live = problems.shop(1000, 1).to_pandas()
    live.loc[:99, "town"], live.loc[100:349, "town"], live.loc[:499, "day"] = None, "Lima", None
    found = by_name(inspection.drift(shop[0], live))
    town, day = found["town"], found["day"]
    assert (town.missing, town.unseen, day.missing) == pytest.approx((0.1, 0.25, 0.5))
    assert [own.label for own in town.bins] == [
        "Bern",
        "Oslo",
        "Rome",
        "(other or unseen)",
        "(missing)",
    ]
    assert (town.drifted, day.drifted, found["heat"].drifted) == (True, True, False)


def test_the_new_values_of_a_long_tail_are_no_drift():
    def towns(rows, seed):
        sizes = 1 / np.arange(1, 1001)
        codes = np.random.default_rng(seed).choice(1000, rows, p=sizes / sizes.sum())
        return pl.DataFrame({"town": [f"t{code}" for code in codes]}), codes % 7

    drift = inspection.drift(problems.fit(*towns(3000, 0), n_estimators=2), towns(2000, 1)[0])
    assert (drift.status, drift.features[0].unseen > 0.05) == ("stable", True)


@pytest.mark.parametrize(("value", "live"), [(0, 1), (0, -1), (0.1, 500), (1e9, 0)])
def test_a_feature_that_was_constant_can_drift(value, live):
    X, Y = problems.make()
    X[:, 0] = value
    model = problems.fit(X.astype(np.float32), Y, n_estimators=2)
    assert inspection.drift(model, X).status == "stable"
    X[:, 0] = live
    assert inspection.drift(model, X).status == "drifted"


def test_little_traffic_gets_no_verdict(shop):
    drift = inspection.drift(shop[0], problems.shop(199, 1).with_columns(pl.col("heat") + 99))
    assert drift.status == "too few rows"
    assert {(own.psi, own.drifted) for own in by_name(drift).values()} == {(None, False)}


def test_values_that_were_float32_in_training_have_not_drifted_as_float64():
    X = np.random.default_rng(0).choice([0.1, 0.2, 0.7], (1000, 1), p=[0.02, 0.03, 0.95])
    model = problems.fit(X.astype(np.float32), X[:, 0], n_estimators=2)
    assert inspection.drift(model, X).features[0].psi < 1e-9
    assert inspection.drift(model, X - 0.5).status == "drifted"


def test_a_model_without_a_profile_says_so(shop):
    with pytest.raises(InputError, match="no training distribution"):
        inspection.drift(shop[0].changed(profile=None), shop[1])


def test_a_window_weighs_the_rows_that_it_samples_and_forgets_old_ones(monkeypatch):
    X, Y = problems.make(rows=4000, missing=0)
    model, now = problems.fit(X, Y, n_estimators=2), [0.0]
    monkeypatch.setattr(window, "time", lambda: now[0])
    recent = window.Window(model, 60)

    def report():
        return recent.comparer.report(Counts(model, recent.cells()))

    gaps = X.copy()
    gaps[:, 1] = np.nan
    answers = model.predict(X)
    for rows, size in [(X, 4000), (X, 1), (X, 100), (gaps, 1)]:
        for start in range(0, 4000, size):
            recent.add(rows[start : start + size], answers[start : start + size], {})
    assert (report().rows, report().features[0].missing) == (16_000, pytest.approx(0.25, abs=0.05))
    now[0] = 55
    recent.add(X, answers, {})
    assert report().rows == 20_000
    now[0] = 61
    assert (report().rows, report().status) == (4000, "stable")
    now[0] = 200
    assert recent.cells() is None


def test_calibration_holds_the_held_out_rows_means_with_all_their_digits():
    X, Y = problems.make(rows=900, outputs=2)
    Y += 1e9
    Y[::3, 1] = np.nan
    model = problems.fit(X[:600], Y[:600], eval_set=(X[600:], Y[600:]), n_estimators=20)
    rows, predicted, actual, _ = model.profile.calibration.T
    assert rows.sum(axis=0).tolist() == [300, 200]
    for means, cells in ((actual, Y[600:]), (predicted, model.predict(X[600:]) + 0 * Y[600:])):
        mean = np.average(means - 1e9, axis=0, weights=rows)
        np.testing.assert_allclose(mean, np.nanmean(cells - 1e9, axis=0), atol=1e-4)
