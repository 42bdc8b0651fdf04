"""Generated and real problems, and the test loss that every library is judged by."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

type Array = NDArray[Any]

_LATENT_FUNCTIONS = 8
_NOISE = 0.5
_TEST_ROWS = 20_000
_CLIP = 1e-7


@dataclass(frozen=True)
class Problem:
    task: str
    outputs: int
    X: Array
    # (rows, outputs), except for multiclass: (rows,) class numbers.
    Y: Array
    X_test: Array
    Y_test: Array

    def loss(self, predictions: Array) -> float:
        """Mean RMSE in standard deviations of the training targets, or else log loss."""
        predicted = np.asarray(predictions, np.float64).reshape(len(self.Y_test), self.outputs)
        if self.task == "regression":
            rmse = np.sqrt(np.mean((predicted - self.Y_test) ** 2, axis=0))
            return float(np.mean(rmse / self.Y.std(axis=0, dtype=np.float64)))
        if self.task == "multiclass":
            of_truth = predicted[np.arange(len(predicted)), self.Y_test]
        else:
            of_truth = np.where(self.Y_test == 1, predicted, 1 - predicted)
        return float(-np.mean(np.log(of_truth.clip(_CLIP, 1 - _CLIP))))


@dataclass(frozen=True)
class Generated:
    """Regression targets mixed from a few latent functions of the features, plus noise."""

    rows: int
    features: int
    outputs: int
    seed: int
    missing_share: float = 0.0
    only_noise: bool = False

    def load(self) -> Problem:
        random = np.random.default_rng(self.seed)
        inputs = [random.choice(self.features, 5, replace=False) for _ in range(_LATENT_FUNCTIONS)]
        shapes = random.uniform(0.5, 1.5, (_LATENT_FUNCTIONS, 3)).astype(np.float32)
        mixing = random.standard_normal((_LATENT_FUNCTIONS, self.outputs), np.float32)
        mixing *= 0 if self.only_noise else 1 / np.linalg.norm(mixing, axis=0)

        total = self.rows + _TEST_ROWS
        X = random.standard_normal((total, self.features), np.float32)
        latent = np.empty((total, _LATENT_FUNCTIONS), np.float32)
        for index, (columns, shape) in enumerate(zip(inputs, shapes, strict=True)):
            a, b, c, d, e = X[:, columns].T
            latent[:, index] = (
                np.sin(2 * shape[0] * a) + shape[1] * np.tanh(b) * c + shape[2] * abs(d) + (e > 0)
            )
        Y = ((latent - latent.mean(axis=0)) / latent.std(axis=0)) @ mixing
        Y += _NOISE * random.standard_normal(Y.shape, np.float32)
        if self.missing_share:
            X[random.random(X.shape, np.float32) < self.missing_share] = np.nan
        train, test = slice(self.rows), slice(self.rows, None)
        return Problem("regression", self.outputs, X[train], Y[train], X[test], Y[test])


@dataclass(frozen=True)
class Real:
    """A set in a folder that holds index.json and sets/NAME.parquet."""

    folder: Path
    name: str
    # The share of the train split to use.
    scale: float = 1.0

    def description(self) -> dict[str, Any]:
        sets: dict[str, dict[str, Any]] = json.loads((self.folder / "index.json").read_bytes())
        if self.name not in sets:
            raise SystemExit(f"{self.folder} has no set {self.name!r}; it has {', '.join(sets)}")
        return sets[self.name]

    def split(self, name: str) -> pl.DataFrame:
        frame = pl.read_parquet(self.folder / "sets" / f"{self.name}.parquet")
        rows = frame.filter(split=name).drop("split")
        return rows.head(max(1, round(rows.height * self.scale))) if name == "train" else rows

    def load(self) -> Problem:
        description = self.description()
        task, targets = description["task"], description["targets"]
        train, test = self.split("train"), self.split("test")
        X, X_test = (part.drop(targets).to_numpy(order="c") for part in (train, test))
        Y = pl.concat([train, test]).select(targets).to_numpy(order="c")
        outputs = len(targets)
        if task in ("multiclass", "binary"):
            classes, Y = np.unique(Y[:, 0], return_inverse=True)
            task, outputs = "multiclass", len(classes)
        return Problem(task, outputs, X, Y[: len(X)], X_test, Y[len(X) :])
