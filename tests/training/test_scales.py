"""The units of targets and features do not change what is learned."""

import numpy as np
import pytest

from manyleaf import InputError, Model
from tests import problems


@pytest.mark.parametrize("preset", ["plain", "auto"])
@pytest.mark.parametrize("outputs", [2, 6])
def test_scaling_one_output_leaves_the_others_alone(preset, outputs):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, outputs))
    Y = np.sin(3 * X) + 0.1 * random.normal(size=X.shape)
    factors = np.r_[1000, np.ones(outputs - 1)]
    plain = problems.fit(X, Y, preset=preset).predict(X)
    scaled = problems.fit(X, Y * factors, preset=preset).predict(X)
    np.testing.assert_allclose(scaled / factors, plain, atol=1e-6)


@pytest.mark.parametrize("preset", ["plain", "auto"])
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-6), (0, 1e300), (0, 1e-300)])
def test_a_shifted_or_scaled_step_is_learned_like_the_plain_one(offset, scale, preset):
    X, y = problems.step()
    # Only the plain step would be cut off at zero.
    params = {"preset": preset, "output_bounds": [None, None]}
    plain = problems.fit(X, y, **params).predict(X)
    moved = problems.fit(X, y * scale + offset, **params).predict(X)
    np.testing.assert_allclose(plain[:, 0], y, atol=1e-3)
    np.testing.assert_allclose((moved - offset) / scale, plain, atol=1e-6)


@pytest.mark.parametrize("preset", ["plain", "auto"])
def test_timestamps_a_quarter_second_apart_stay_apart(preset):
    X, y = problems.step()
    X = 1.7e9 + X / 4
    model = problems.fit(X, y, preset=preset)
    np.testing.assert_allclose(model.predict(X)[:, 0], y, atol=1e-3)
    np.testing.assert_array_equal(Model.from_bytes(model.to_bytes()).predict(X), model.predict(X))


def test_infinite_features_are_ordinary_extremes():
    X = np.array([-np.inf, -1e308, 0, 1e308, np.inf]).repeat(20)[:, None]
    y = np.arange(5.0).repeat(20)
    np.testing.assert_allclose(problems.fit(X, y).predict(X)[:, 0], y, atol=1e-3)


def test_a_constant_target_is_predicted_exactly_beside_others():
    X, y = problems.step()
    answers = problems.fit(X, np.c_[y, np.full(200, 0.1)]).predict(X)
    np.testing.assert_allclose(answers[:, 0], y, atol=1e-3)
    assert (answers[:, 1] == 0.1).all()


def test_a_label_that_is_never_set_gets_a_probability_near_zero():
    X, y = problems.step()
    answers = problems.fit(X, np.c_[y, np.zeros(200)], "multilabel").predict(X)
    np.testing.assert_allclose(answers[:, 0], y, atol=0.02)
    assert answers[:, 1].max() < 1e-3


def test_one_wild_target_does_not_blur_the_other_rows():
    random = np.random.default_rng(0)
    X = np.c_[random.integers(0, 100, 20_000), np.arange(20_000) == 0].astype(float)
    y = np.where(X[:, 1], 1e6, X[:, 0] >= 50)
    model = problems.fit(X, y, learning_rate=0.5, reg_lambda=0)
    np.testing.assert_allclose(model.predict(X)[1:, 0], y[1:], atol=1e-2)


def test_a_target_that_is_constant_in_training_stays_out_of_the_overall_loss():
    X, y = problems.step()
    Y = np.c_[y, np.zeros(200)]
    model = problems.fit(X, Y, eval_set=(X, Y + np.array([0.25, 1e6])))
    assert model.report.loss == pytest.approx(0.5, rel=1e-3)
    assert model.report.scores["target_2"] == pytest.approx(1e6)


def test_targets_that_could_overflow_an_answer_are_refused():
    X, y = problems.step()
    with pytest.raises(InputError, match='"target_2": values beyond 1e\\+302'):
        problems.fit(X, np.c_[y, np.where(y, 1.7e308, -1.7e308)])
