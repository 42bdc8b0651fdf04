"""The test score of each line of the losses suite. No code is shared with manyleaf's metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.data import Array
from benchmarks.losses_problems import HUBER_DELTA, RANKS, TWEEDIE_POWER, Line, Rows

_CLIP = 1e-7


@dataclass(frozen=True)
class Metric:
    name: str
    # Of the test rows and their (rows, outputs) predictions.
    measure: Callable[[Rows, Array], float]
    higher_is_better: bool = False

    def score(self, test: Rows, predictions: Array) -> float:
        predicted = np.asarray(predictions, np.float64).reshape(len(test.X), -1)
        return float(self.measure(test, predicted))

    def ratio(self, score: float, other: float) -> float:
        """Below 1 when `score` is the better."""
        return other / score if self.higher_is_better else score / other


def metric(line: Line) -> Metric:
    if line.method == "adaboost":
        # Its votes are not probabilities.
        return Metric("error rate", _error_rate)
    if line.method == "forest" and line.loss == "softmax":
        # A forest gives some true classes no vote, where log loss would measure only the clip.
        return Metric("Brier score", _brier)
    return {
        "squared_error": Metric("RMSE", _rmse),
        "absolute_error": Metric("MAE", lambda test, predicted: abs(test.Y - predicted).mean()),
        "huber": Metric("Huber", _huber),
        "quantile": Metric("pinball", partial(_pinball, np.array(line.quantiles))),
        "poisson": Metric("deviance", partial(_deviance, 1)),
        "gamma": Metric("deviance", partial(_deviance, 2)),
        "tweedie": Metric("deviance", partial(_deviance, TWEEDIE_POWER)),
        "binary": Metric("log loss", _label_log_loss),
        "multilabel": Metric("log loss", _label_log_loss),
        "softmax": Metric("log loss", _class_log_loss),
        "lambdarank": Metric(f"NDCG@{RANKS}", _ndcg, higher_is_better=True),
        "cox": Metric("concordance", _concordance, higher_is_better=True),
    }[line.loss]


def _rmse(test: Rows, predicted: Array) -> float:
    return float(np.sqrt(((test.Y - predicted) ** 2).mean(axis=0)).mean())


def _huber(test: Rows, predicted: Array) -> float:
    errors = abs(test.Y - predicted)
    inner = np.minimum(errors, HUBER_DELTA)
    return float((inner * (errors - inner / 2)).mean())


def _pinball(levels: Array, test: Rows, predicted: Array) -> float:
    # Sorting mends the quantiles that cross, and never raises the loss.
    errors = test.Y[:, :, None] - np.sort(predicted.reshape(*test.Y.shape, len(levels)))
    return float(np.maximum(levels * errors, (levels - 1) * errors).mean())


def _deviance(power: float, test: Rows, predicted: Array) -> float:
    from sklearn.metrics import mean_tweedie_deviance

    return float(mean_tweedie_deviance(test.Y.ravel(), predicted.ravel(), power=power))


def _label_log_loss(test: Rows, predicted: Array) -> float:
    # Some libraries put the negative class's column before the positive's.
    positive = predicted[:, -test.Y.shape[1] :]
    return _log_loss(np.where(test.Y == 1, positive, 1 - positive), test)


def _class_log_loss(test: Rows, predicted: Array) -> float:
    return _log_loss(np.take_along_axis(predicted, test.Y, axis=1), test)


def _log_loss(of_truth: Array, test: Rows) -> float:
    by_row = -np.log(of_truth.clip(_CLIP, 1 - _CLIP)).mean(axis=1)
    return float(np.average(by_row, weights=test.weights))


def _error_rate(test: Rows, predicted: Array) -> float:
    return float((predicted.argmax(axis=1) != test.y).mean())


def _brier(test: Rows, predicted: Array) -> float:
    return float(((predicted - np.eye(predicted.shape[1])[test.y]) ** 2).sum(axis=1).mean())


def _ndcg(test: Rows, predicted: Array) -> float:
    """Ties share their places. A query that no order can get wrong scores 1."""
    from sklearn.metrics import ndcg_score

    assert test.groups is not None
    scores = []
    for query in np.unique(test.groups):
        rows = test.groups == query
        gains = 2 ** test.Y[rows].T - 1
        scores.append(ndcg_score(gains, predicted[rows].T, k=RANKS) if np.ptp(gains) else 1)
    return float(np.mean(scores))


def _concordance(test: Rows, predicted: Array) -> float:
    """Harrell's, over every pair. A row censored at the time of an event outlived it."""
    durations, events = test.Y[:, :1], test.Y[:, 1:] == 1
    outlived = events & ((durations < durations.T) | ((durations == durations.T) & ~events.T))
    return float((np.sign(predicted - predicted.T)[outlived].mean() + 1) / 2)
