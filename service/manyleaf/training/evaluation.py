"""Which metrics suit a model, and their values for its answers on some rows."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.errors import InputError
from manyleaf.model.report import Metric
from manyleaf.training import metrics
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset

_OF_NUMBERS = ("rmse", "mae", "r2")
_BY_LOSS = {
    "quantile": ("pinball",),
    "log_loss": ("log_loss", "auc", "average_precision", "accuracy", "f1"),
    "lambdarank": ("ndcg",),
    "cox": ("concordance",),
}
_LOWER_IS_BETTER = {"rmse", "mae", "pinball", "log_loss"}
# The metric that judges each loss. For the others it is the RMSE.
_JUDGED_BY = {
    "absolute_error": "mae",
    "huber": "mae",
    "quantile": "pinball",
    "log_loss": "log_loss",
    "lambdarank": "ndcg",
    "cox": "concordance",
}


def judging_metric(loss: str) -> str:
    return _JUDGED_BY.get(loss, "rmse")


def as_error(metric: str, value: Any) -> Any:
    """Zero at best, and larger for worse answers."""
    return value if metric in _LOWER_IS_BETTER else 1 - value


def truth_by_output(plan: Plan, rows: Subset) -> NDArray[Any]:
    """What each output tries to predict; for a class, whether the row is of it."""
    truth = rows.targets()[:, plan.output_targets]
    return truth == _places(plan) if plan.schema.task == "multiclass" else truth


def _places(plan: Plan) -> NDArray[np.intp]:
    """Each output's place among its target's."""
    targets = plan.output_targets
    return np.asarray(np.arange(len(targets)) - targets.searchsorted(targets))


class Evaluation:
    """A class is scored against all other classes, except in the overall log loss and accuracy."""

    def __init__(self, plan: Plan, rows: Subset) -> None:
        self._plan, self._rows, targets = plan, rows, plan.output_targets
        self._has_classes = plan.schema.task == "multiclass"
        self._truth, self._places = truth_by_output(plan, rows), _places(plan)
        weights, cells = rows.weights(), rows.cell_weights()
        self._weights = None if weights is None else weights[:, None]
        if cells is not None:
            # A duration counts only with its event.
            cells = cells.min(axis=1, keepdims=True) if plan.losses[0] == "cox" else cells
            self._weights = cells[:, targets] * (1.0 if weights is None else weights[:, None])

    @cached_property
    def _outputs(self) -> dict[str, list[int]]:
        """The outputs that each metric suits."""
        found: dict[str, list[int]] = {}
        for output, target in enumerate(self._plan.output_targets):
            for name in _BY_LOSS.get(self._plan.losses[target], _OF_NUMBERS):
                found.setdefault(name, []).append(output)
        return found

    def all(self, answers: Floats) -> dict[str, Metric]:
        names, found = self._plan.model_schema.outputs, {}
        for name, values in self._values(self._outputs, answers).items():
            by_output = zip(self._outputs[name], values.tolist(), strict=True)
            found[name] = Metric(
                overall=_defined(self._overall(name, values, answers)),
                outputs={names[output]: _defined(value) for output, value in by_output},
            )
        return found

    def errors(self, answers: Floats) -> Floats:
        """By output, under the metric that judges its loss; NaN where that is undefined."""
        plan, found = self._plan, np.empty(answers.shape[1])
        names = np.array([judging_metric(plan.losses[target]) for target in plan.output_targets])
        for name, values in self._values(np.unique(names).tolist(), answers).items():
            own = np.array(self._outputs[name])
            found[own[names[own] == name]] = as_error(name, values[names[own] == name])
        return found

    def watched(self, metric: str | Callable[..., Any], answers: Floats) -> tuple[float, float]:
        """The overall value, and the same with the sign that makes lower better."""
        if callable(metric):
            is_cox = self._plan.losses[0] == "cox"
            truth = np.array(self._rows.targets() if is_cox else self._truth, np.float64)
            if (known := self._rows.known()) is not None:
                truth[~known[:, self._plan.output_targets]] = np.nan
            value = metric(truth, answers)
        elif metric in self._outputs:
            value = self._overall(metric, self._values([metric], answers)[metric], answers)
        else:
            choices = ", ".join(self._outputs)
            raise InputError(f"eval_metric {metric} does not suit the loss; choose from {choices}")
        if (
            np.ndim(value)
            or not isinstance(value, int | float | np.number)
            or not np.isfinite(value)
        ):
            raise InputError(
                f"eval_metric must be one finite number on the held-out rows, not {value!r:.40}"
            )
        is_loss = callable(metric) or metric in _LOWER_IS_BETTER
        return float(value), float(value if is_loss else -value)

    def _values(self, names: Iterable[str], answers: Floats) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for name in names:
            own = self._outputs[name]
            chosen: Any = slice(None) if len(own) == answers.shape[1] else own
            truth, predicted, weights = self._truth[:, chosen], answers[:, chosen], self._weights
            weights = weights if weights is None or weights.shape[1] == 1 else weights[:, chosen]
            if name in ("auc", "average_precision"):
                if name not in found:
                    both = metrics.auc_and_average_precision(truth, predicted, weights)
                    found["auc"], found["average_precision"] = both
            elif name in ("accuracy", "f1"):
                found[name] = getattr(metrics, name)(truth, self._decisions(predicted), weights)
            elif name == "pinball":
                levels = np.array(self._plan.recipe.quantiles)[self._places[own]]
                found[name] = metrics.pinball(truth, predicted, weights, levels=levels)
            elif name == "ndcg":
                queries = self._rows.take(np.asarray(self._rows.examples.groups))
                found[name] = metrics.ndcg(truth, predicted, weights, groups=queries)
            elif name == "concordance":
                events = self._rows.targets()[:, 1:]
                found[name] = metrics.concordance(truth, events, predicted, weights)
            else:
                found[name] = getattr(metrics, name)(truth, predicted, weights)
        return found

    def _decisions(self, probabilities: Floats) -> NDArray[np.bool_]:
        if not self._has_classes:
            return probabilities > 0.5
        chosen = self._plan.schema.class_positions(probabilities)
        return np.asarray(chosen[:, self._plan.output_targets] == self._places)

    def _overall(self, name: str, values: Floats, answers: Floats) -> float:
        """The mean over the outputs that have a value, by the targets' weights."""
        targets = self._plan.output_targets[self._outputs[name]]
        if self._has_classes and name in ("log_loss", "accuracy"):
            # Both depend only on the answer for each row's true class.
            firsts = np.flatnonzero(self._places == 0)
            given = answers if name == "log_loss" else self._decisions(answers)
            own = np.take_along_axis(given, firsts + self._rows.targets(), axis=1)
            weights = self._weights
            weights = weights if weights is None or weights.shape[1] == 1 else weights[:, firsts]
            values, targets = (
                getattr(metrics, name)(np.ones(own.shape, bool), own, weights),
                targets[firsts],
            )
        shares = self._plan.weights[targets] * np.isfinite(values)
        return float(metrics.mean(np.where(shares > 0, values, 0), shares))


def _defined(value: float) -> float | None:
    return value if np.isfinite(value) else None
