"""Small seeded problems, and the harness that every training option goes through."""

from contextlib import contextmanager

import numpy as np
import polars as pl

from manyleaf import ManyleafClassifier, ManyleafRegressor, Model
from manyleaf.core.library import active_kernels, available_kernels, use_kernels

TASKS = ["regression", "multilabel", "multiclass", "binary", "several_multiclass"]


def make(task="regression", rows=300, features=6, outputs=3, seed=0, missing=0.1):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    X[:, ::3] = X[:, ::3].round()
    signal = np.sin(X) @ random.normal(size=(features, max(outputs, 3)))
    signal += 0.3 * random.normal(size=signal.shape)
    X[:, 1:][random.random((rows, features - 1)) < missing] = np.nan
    Y = {
        "regression": signal[:, :outputs] * 10.0 ** np.linspace(-2, 2, outputs) + 5,
        "multilabel": (signal[:, : max(outputs, 2)] > 0.3).astype(int),
        "multiclass": signal.argmax(axis=1),
        "binary": signal[:, 0] > 0,
        "several_multiclass": np.c_[signal.argmax(axis=1), signal[:, 0] > 0, signal.argmin(axis=1)],
    }
    return X, Y[task]


def shop(rows=600, seed=0, first_day=0):
    """Ices depend on the heat and on being open, and coats on the town and the weekday."""
    random = np.random.default_rng(seed)
    days = np.datetime64("2024-01-01") + np.arange(first_day, first_day + rows).astype("m8[D]")
    heat, is_open = random.normal(20, 5, rows), random.random(rows) < 0.7
    town = random.choice(["Bern", "Oslo", "Rome"], rows, p=[0.5, 0.3, 0.2])
    return pl.DataFrame(
        {
            "heat": heat,
            "town": town,
            "open": is_open,
            "day": days,
            "ices": 3 * heat + 25 * is_open + random.normal(size=rows),
            "coats": (town == "Oslo") * 0.02
            + np.is_busday(days) * 0.015
            + random.normal(size=rows) / 1000,
        }
    )


def step():
    x = np.arange(200.0)
    return x[:, None], (x >= 100).astype(float)


def fit(X, Y, task="regression", weights=None, eval_set=None, **params):
    estimator = ManyleafRegressor if task == "regression" else ManyleafClassifier
    return estimator(**{"preset": "plain", **params}).fit(X, Y, weights, eval_set).model_


def as_outputs(model, Y):
    """Targets with a column for each of the model's outputs."""
    Y = Y.reshape(len(Y), -1)
    if model.schema.task != "multiclass":
        return Y
    pairs = zip(Y.T, model.schema.targets, strict=True)
    return np.hstack([column[:, None] == np.array(target.classes) for column, target in pairs])


@contextmanager
def kernels(name):
    before = active_kernels()
    use_kernels(name)
    try:
        yield
    finally:
        use_kernels(before)


def fit_everywhere(X, Y, task="regression", weights=None, **params):
    """Trains, saves, loads and predicts under each kernel set and thread count; all must agree."""
    with kernels("portable"):
        reference = fit(X, Y, task, weights, n_jobs=1, **params)
        expected = reference.predict(X, n_jobs=1)
    for name in available_kernels():
        for threads in (1, 2, 5):
            with kernels(name):
                stored = fit(X, Y, task, weights, n_jobs=threads, **params).to_bytes()
                assert stored == reference.to_bytes(), (name, threads)
                answers = Model.from_bytes(stored).predict(X, n_jobs=threads)
                np.testing.assert_array_equal(answers, expected)
    return reference
