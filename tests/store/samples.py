"""Small real models and tables for the tests of the store, the jobs and the API."""

import numpy as np

from manyleaf.model.model import Model
from manyleaf.store.versions import Origin, Promotion
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params
from manyleaf.training.train import train
from tests.tables.json_rows import examples_from_rows

FEATURES = ["a", "b", "c"]
TARGETS = ["y", "z"]
QUICK = {"preset": "plain", "n_estimators": 20, "early_stopping": False, "random_state": 0}
# Far more rounds than any test waits for.
ENDLESS = QUICK | {"n_estimators": 100_000, "learning_rate": 0.001}


def table(rows: int = 300, shift: float = 0.0, seed: int = 0) -> dict[str, list]:
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    Y = np.column_stack([X[:, 0] + X[:, 1], X[:, 0] * X[:, 2]]) + shift
    return {"columns": FEATURES + TARGETS, "rows": np.hstack([X, Y]).tolist()}


def fit(data: dict[str, list], targets: list[str]) -> Model:
    schema, examples = examples_from_rows(data["rows"], data["columns"], targets, DataOptions())
    return train(schema, examples, Params.parse(QUICK))


def regressor(shift: float = 0.0) -> Model:
    return fit(table(shift=shift), TARGETS)


def register(registry, name, model, promote=False):
    with registry.staging(model.to_bytes()) as staged:
        return registry.add(name, staged, Origin(), Promotion(promote, "asked"))[0]


def classifier() -> Model:
    rows = [
        [*row[:3], ("low", "mid", "=1+1")[(row[0] > -0.5) + (row[0] > 0.5)]]
        for row in table()["rows"]
    ]
    return fit({"columns": [*FEATURES, "kind"], "rows": rows}, ["kind"])
