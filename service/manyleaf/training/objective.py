"""What each task optimises: its starting scores, its heads, and how its losses are reported."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection
from manyleaf.core.booster import Head
from manyleaf.core.forest import OutputMap
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.training.standardise import centre_and_scale, write_residuals

Floats = NDArray[np.float64]
Weights = NDArray[np.float32] | None

# Added to each class's rows, so that one that is never seen has finite log odds.
_PRIOR_ROWS = 0.01
_LARGEST_TARGET = 1e302


class Objective(ABC):
    """Fitted to the training rows. A `losses` array has a column for each value in a leaf."""

    metric: Literal["rmse", "log_loss"] = "log_loss"
    output_map: OutputMap

    @abstractmethod
    def heads(self, targets: NDArray[Any], rows: Selection) -> list[Head]: ...

    def overall(self, losses: Floats) -> float:
        """The one number that early stopping watches."""
        return float(losses.sum()) / len(losses)

    def per_output(self, losses: Floats) -> Floats:
        return losses


def fit_objective(
    schema: Schema, targets: NDArray[Any], rows: Selection, weights: Weights
) -> Objective:
    if schema.task == "regression":
        return _Regression(schema, targets, rows, weights)
    if schema.task == "multilabel":
        return _Labels(_take(targets, rows), weights)
    class_counts = [len(target.classes) for target in schema.targets]
    if class_counts == [2]:
        return _TwoClasses(_take(targets, rows), weights)
    return _Classes(_take(targets, rows), weights, class_counts)


def _take(targets: NDArray[Any], rows: Selection) -> NDArray[Any]:
    return targets if rows is None else targets[rows]


class _Regression(Objective):
    metric = "rmse"

    def __init__(
        self, schema: Schema, targets: NDArray[Any], rows: Selection, weights: Weights
    ) -> None:
        centre, spread = centre_and_scale(targets, rows, weights)
        sizes = np.maximum(abs(centre), spread)
        if sizes.max() > _LARGEST_TARGET:
            problem = f"values beyond {_LARGEST_TARGET:g} could overflow an answer; rescale them"
            raise error_at(None, schema.target_names[sizes.argmax()], problem)
        # A constant has no spread to measure its error in, so the overall loss leaves it out.
        varies = spread > 0
        self._shares = varies / max(1, varies.sum())
        scale = np.where(varies, spread, 1.0)
        self.output_map = OutputMap(centre, scale, (("identity", len(centre)),))

    def heads(self, targets: NDArray[Any], rows: Selection) -> list[Head]:
        head = Head("squared_error", len(targets if rows is None else rows), targets.shape[1])
        write_residuals(targets, rows, self.output_map.offset, self.output_map.scale, head.scores)
        return [head]

    def overall(self, losses: Floats) -> float:
        return float((np.sqrt(losses) * self._shares).sum())

    def per_output(self, losses: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.minimum(np.sqrt(losses) * self.output_map.scale, np.finfo(np.float64).max)


class _Labels(Objective):
    def __init__(self, labels: NDArray[Any], weights: Weights) -> None:
        if weights is None:
            total, positive = float(len(labels)), labels.sum(axis=0, dtype=np.int32)
        else:
            total = float(weights.sum(dtype=np.float64))
            positive = np.einsum("i,ij->j", weights, labels, dtype=np.float64)
        negative = np.maximum(total - positive, 0)
        self._log_odds: Floats = np.log((positive + _PRIOR_ROWS) / (negative + _PRIOR_ROWS))
        count = labels.shape[1]
        self.output_map = OutputMap(self._log_odds, np.ones(count), (("logistic", count),))

    def heads(self, targets: NDArray[Any], rows: Selection) -> list[Head]:
        labels = _take(targets, rows)
        head = Head("logistic", *labels.shape)
        head.scores[:] = self._log_odds.astype(np.float32)
        head.targets[:] = labels
        return [head]


class _TwoClasses(_Labels):
    """One log odds is learned; the two outputs are it and its negative."""

    def __init__(self, classes: NDArray[Any], weights: Weights) -> None:
        super().__init__(classes, weights)
        signs = np.array([-1.0, 1.0])
        self.output_map = OutputMap(self._log_odds * signs, signs[None], (("logistic", 2),))

    def per_output(self, losses: Floats) -> Floats:
        return losses.repeat(2, axis=-1)


class _Classes(Objective):
    def __init__(self, classes: NDArray[Any], weights: Weights, class_counts: list[int]) -> None:
        self._logits = []
        for column, count in zip(classes.T, class_counts, strict=True):
            sizes = np.bincount(column, weights, count) + _PRIOR_ROWS
            self._logits.append(np.log(sizes / sizes.sum()))
        offset = np.concatenate(self._logits)
        self.output_map = OutputMap(
            offset, np.ones(len(offset)), tuple(("softmax", count) for count in class_counts)
        )

    def heads(self, targets: NDArray[Any], rows: Selection) -> list[Head]:
        heads = []
        for column, logits in zip(_take(targets, rows).T, self._logits, strict=True):
            heads.append(Head("softmax", len(column), len(logits)))
            heads[-1].scores[:] = logits.astype(np.float32)
            heads[-1].targets[:] = column
        return heads

    def overall(self, losses: Floats) -> float:
        return float(losses.sum()) / len(self._logits)
