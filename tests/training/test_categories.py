"""Set splits, target statistics and calendar parts."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from manyleaf import ManyleafRegressor
from manyleaf.training.category_statistics import MAX_SIGNALS
from tests import naive, problems


def words(codes):
    return pd.Series([None if code < 0 else f"c{code:05d}" for code in codes], dtype=object)


def error(model, X, Y):
    return np.sqrt(((model.predict(X) - Y.reshape(len(Y), -1)) ** 2).mean())


@pytest.mark.parametrize("seed", range(12))
def test_one_output_gets_the_best_of_all_sets(seed):
    random = np.random.default_rng(seed)
    codes = random.integers(-(seed % 2), 7, 120)
    y, weights = random.normal(size=8)[codes] + random.normal(size=120), random.uniform(1, 3, 120)
    options = {"n_estimators": 1, "max_depth": 1, "reg_lambda": 0, "category_smoothing": 0}
    model = problems.fit(pd.DataFrame({"c": words(codes)}), y, weights=weights, **options)
    sides = np.array([np.array(chosen)[codes] for chosen in product([True, False], repeat=8)])
    sides = sides[sides.any(axis=1) & ~sides.all(axis=1)]
    gradients = (model.output_map.offset - y) / model.parts[0].scale * weights
    best = naive.gains(sides, gradients[:, None], weights[:, None], 0, 0).max()
    assert model.parts[0].trees.arrays["gain"][0] == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("sketch", [0, 1, 3])
@pytest.mark.parametrize("categories", [3, 40, 255])
def test_one_split_parts_scattered_categories_for_many_outputs(sketch, categories):
    random = np.random.default_rng(0)
    codes = np.arange(5000) % categories
    Y = np.outer(random.permutation(categories)[codes] % 2, random.normal(size=9))
    X = pd.DataFrame({"noise": random.normal(size=5000), "c": words(codes)})
    options = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}
    assert error(problems.fit(X, Y, sketch=sketch, max_bins=16, **options), X, Y) < 1e-5


@pytest.mark.parametrize("task", problems.TASKS)
def test_every_kind_of_column_trains_alike_everywhere(task):
    numbers, Y = problems.make(task, rows=1500)
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "few": words(np.nan_to_num(numbers[:, 1] * 3 + 9, nan=-1).clip(-1).astype(int)),
            "many": words(np.nan_to_num(numbers[:, 2] * 90 + 400, nan=-1).astype(int)),
            "when": pd.to_datetime(random.integers(0, 2e9, 1500), unit="s"),
            "number": numbers[:, 0],
        }
    )
    model = problems.fit_everywhere(X, Y, task, n_estimators=4, subsample=0.8)
    assert len(model.parts[0].trees.arrays["sets"]) > 0
    assert model.columns.is_kind("lookup").any()


@pytest.mark.parametrize("categories", [5, 900])
def test_an_unseen_category_is_answered_as_a_missing_one(categories):
    random = np.random.default_rng(0)
    codes = random.integers(categories, size=9000)
    codes[:900] = -1
    y = np.where(codes < 0, 10.0, codes % 2)
    model = problems.fit(pd.DataFrame({"c": words(codes)}), y)
    unseen, missing = model.predict(pd.DataFrame({"c": ["new", None]}))
    assert unseen == missing == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("outputs", [1, 30])
def test_thousands_of_categories_are_learned_through_a_few_statistics(outputs):
    random = np.random.default_rng(0)
    codes = random.integers(2000, size=30_000)
    truth = (random.normal(size=(2000, 2)) @ random.normal(size=(2, outputs)))[codes]
    X, Y = pd.DataFrame({"c": words(codes)}), truth + 0.3 * random.normal(size=truth.shape)
    model = problems.fit(X[:25_000], Y[:25_000])
    assert len(model.columns) == 1 + min(outputs, MAX_SIGNALS)
    assert error(model, X[25_000:], truth[25_000:]) < 0.25 * truth.std()


def test_statistics_of_meaningless_categories_leak_no_target():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"c": words(random.integers(2000, size=6000))})
    model = ManyleafRegressor().fit(X, random.normal(size=6000)).model_
    assert model.curves.training[20, 0] > 0.95
    assert model.report.loss > 0.95
    assert model.predict(X).std() < 0.15


@pytest.mark.parametrize("part", ["day_of_week", "day", "month", "hour"])
def test_calendar_patterns_carry_over_to_later_years(part):
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(-2e8, 2e8, 6000))
    X = pd.DataFrame({"when": pd.to_datetime(seconds, unit="s")})
    y = getattr(X["when"].dt, part).isin([1, 5]).to_numpy(float)
    assert error(problems.fit(X[:4000], y[:4000]), X[4000:], y[4000:]) < 0.25 * y.std()


def test_a_split_can_part_missing_values_from_all_others():
    x = np.random.default_rng(0).normal(size=(200, 1))
    x[::3] = np.nan
    model = problems.fit(x, np.isnan(x) * 1.0, n_estimators=1, learning_rate=1, reg_lambda=0)
    answers = model.predict(np.array([[np.nan], [-np.inf], [0], [np.inf]]))
    np.testing.assert_allclose(answers[:, 0], [1, 0, 0, 0], atol=1e-6)
