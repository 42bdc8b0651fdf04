"""What each task optimises: its starting scores, its heads, and how its losses are reported."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.booster import Head
from manyleaf.core.forest import OutputMap
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.training.standardise import centre_and_scale, write_residuals
from manyleaf.training.subsets import Subset

Floats = NDArray[np.float64]

# Added to each class's rows, so that one that is never seen has finite log odds.
_PRIOR_ROWS = 0.01
_LARGEST_TARGET = 1e302


class Objective(ABC):
    """Fitted to the training rows. A `losses` array has a column for each value in a leaf."""

    metric: Literal["rmse", "log_loss"] = "log_loss"
    output_map: OutputMap
    # By target: whether its loss says anything about the model.
    _counts: NDArray[np.bool_]

    @abstractmethod
    def heads(self, subset: Subset) -> list[Head]: ...

    def overall(self, losses: Floats, is_measured: NDArray[np.bool_]) -> float:
        """The one number that early stopping watches: a mean over the measured targets."""
        counted = self._counts & is_measured
        return float(self._by_target(losses)[counted].sum()) / max(1, int(counted.sum()))

    def per_output(self, losses: Floats) -> Floats:
        return losses

    def _by_target(self, losses: Floats) -> Floats:
        return losses


def fit_objective(schema: Schema, training: Subset) -> Objective:
    if schema.task == "regression":
        return _Regression(schema, training)
    if schema.task == "multilabel":
        return _Labels(training)
    class_counts = [len(target.classes) for target in schema.targets]
    return _TwoClasses(training) if class_counts == [2] else _Classes(training, class_counts)


class _Regression(Objective):
    metric = "rmse"

    def __init__(self, schema: Schema, training: Subset) -> None:
        centre, spread = centre_and_scale(
            training.examples.targets, training.rows, training.weights(), training.known()
        )
        sizes = np.maximum(abs(centre), spread)
        if sizes.max() > _LARGEST_TARGET:
            problem = f"values beyond {_LARGEST_TARGET:g} could overflow an answer; rescale them"
            raise error_at(None, schema.target_names[sizes.argmax()], problem)
        # A constant has no spread to measure its error in, so the overall loss leaves it out.
        self._counts = spread > 0
        scale = np.where(self._counts, spread, 1.0)
        self.output_map = OutputMap(centre, scale, (("identity", len(centre)),))

    def heads(self, subset: Subset) -> list[Head]:
        targets, map_ = subset.examples.targets, self.output_map
        head = Head("squared_error", len(subset), targets.shape[1])
        write_residuals(targets, subset.rows, map_.offset, map_.scale, head.scores)
        if (known := subset.known()) is not None:
            head.weigh_cells(known)
        return [head]

    def per_output(self, losses: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.minimum(np.sqrt(losses) * self.output_map.scale, np.finfo(np.float64).max)

    def _by_target(self, losses: Floats) -> Floats:
        return np.sqrt(losses)


def _column_sums(cells: NDArray[Any], weights: NDArray[np.float32] | None) -> NDArray[Any]:
    if weights is None:
        return np.asarray(cells.sum(axis=0, dtype=np.int32))
    return np.asarray(np.einsum("i,ij->j", weights, cells, dtype=np.float64))


class _Labels(Objective):
    def __init__(self, training: Subset) -> None:
        labels, weights, known = training.targets(), training.weights(), training.known()
        positive = _column_sums(labels, weights)
        total = _column_sums(np.ones((len(labels), 1), bool) if known is None else known, weights)
        negative = np.maximum(total - positive, 0)
        self._log_odds: Floats = np.log((positive + _PRIOR_ROWS) / (negative + _PRIOR_ROWS))
        count = labels.shape[1]
        self._counts = np.ones(count, bool)
        self.output_map = OutputMap(self._log_odds, np.ones(count), (("logistic", count),))

    def heads(self, subset: Subset) -> list[Head]:
        labels = subset.targets()
        head = Head("logistic", *labels.shape)
        head.scores[:] = self._log_odds.astype(np.float32)
        head.targets[:] = labels
        if (known := subset.known()) is not None:
            head.weigh_cells(known)
        return [head]


class _TwoClasses(_Labels):
    """One log odds is learned; the two outputs are it and its negative."""

    def __init__(self, training: Subset) -> None:
        super().__init__(training)
        signs = np.array([-1.0, 1.0])
        self.output_map = OutputMap(self._log_odds * signs, signs[None], (("logistic", 2),))

    def per_output(self, losses: Floats) -> Floats:
        return losses.repeat(2, axis=-1)


class _Classes(Objective):
    def __init__(self, training: Subset, class_counts: list[int]) -> None:
        weights, known = training.weights(), training.known()
        self._logits = []
        for index, column in enumerate(training.targets().T):
            rows = slice(None) if known is None else known[:, index]
            shares = None if weights is None else weights[rows]
            sizes = np.bincount(column[rows], shares, class_counts[index]) + _PRIOR_ROWS
            self._logits.append(np.log(sizes / sizes.sum()))
        offset = np.concatenate(self._logits)
        self._counts = np.ones(len(class_counts), bool)
        self._starts = np.cumsum([0, *class_counts[:-1]])
        self.output_map = OutputMap(
            offset, np.ones(len(offset)), tuple(("softmax", count) for count in class_counts)
        )

    def heads(self, subset: Subset) -> list[Head]:
        heads, known = [], subset.known()
        for index, column in enumerate(subset.targets().T):
            heads.append(head := Head("softmax", len(column), len(self._logits[index])))
            head.scores[:] = self._logits[index].astype(np.float32)
            head.targets[:] = column
            if known is not None and not known[:, index].all():
                head.weigh_cells(known[:, index, None])
        return heads

    def _by_target(self, losses: Floats) -> Floats:
        return np.add.reduceat(losses, self._starts)
