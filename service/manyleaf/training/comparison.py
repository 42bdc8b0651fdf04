"""Stored models measured on the same rows."""

from dataclasses import dataclass

import numpy as np

from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.model.report import Metric
from manyleaf.training.evaluation import Evaluation, as_error, judging_metric
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan
from manyleaf.training.presets import Situation, resolve
from manyleaf.training.subsets import Subset

# Of the two errors' sum. It keeps an output that one model gets exactly from deciding alone.
_LEAST_ERROR = 0.05


@dataclass(frozen=True)
class Measured:
    plan: Plan
    metrics: dict[str, Metric]


def measure(model: Model, rows: Subset) -> Measured:
    """The model's schema must have encoded the rows."""
    plan = scoring_plan(model, rows)
    return Measured(plan, Evaluation(plan, rows).all(model.predict_encoded(rows.features())))


def scoring_plan(model: Model, rows: Subset) -> Plan:
    stored, schema = model.report.params, model.schema.with_outputs(())
    given = {name: stored.get(name) for name in ("loss", "quantiles", "output_weights")}
    params = Params.parse(given | ({"loss": None} if given["loss"] == "custom" else {}))
    plan = Plan(schema, resolve(params, schema, Situation(len(rows), False, True)))
    if plan.losses[0] == "lambdarank" and rows.examples.groups is None:
        raise InputError("a ranking model is scored by query; give the table its group column")
    return plan


def error_ratio(first: Measured, second: Measured) -> float | None:
    """The second's error over the first's, by the second's losses and output weights: a geometric
    mean over the outputs, so that units do not matter. None if they have no measure in common."""
    plan = second.plan
    if first.plan.model_schema.outputs != plan.model_schema.outputs:
        return None
    errors, weights = [], []
    for output, target in zip(plan.model_schema.outputs, plan.output_targets, strict=True):
        name = judging_metric(plan.losses[target])
        if name not in first.metrics:
            return None
        # A class's own loss says little if the class is rare, and a label's likewise.
        is_pooled = plan.schema.task != "regression"
        own = [m.metrics[name] for m in (first, second)]
        before, after = (m.overall if is_pooled else m.outputs.get(output) for m in own)
        if before is not None and after is not None and plan.weights[target]:
            errors.append((as_error(name, before), as_error(name, after)))
            weights.append(plan.weights[target])
    if not errors:
        return None
    pairs = np.array(errors)
    least = np.maximum(_LEAST_ERROR * pairs.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    logs = np.log(np.maximum(pairs, least))
    return float(np.exp(np.average(logs[:, 1] - logs[:, 0], weights=weights)))
