"""From examples and Params to a Model."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manyleaf.core.threads import thread_count
from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.training.assessment import assess, correlations
from manyleaf.training.bounds import output_bounds
from manyleaf.training.compatibility import check_compatible
from manyleaf.training.continuation import check_same_outputs, inherited_params
from manyleaf.training.fold import Fold
from manyleaf.training.judge import Judge
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan
from manyleaf.training.presets import Situation, resolve
from manyleaf.training.progress import OnProgress
from manyleaf.training.recipes import contenders
from manyleaf.training.ridge import linear_defect
from manyleaf.training.selection import Member, Selection, bagged
from manyleaf.training.splits import choose_splits
from manyleaf.training.subsets import Subset
from manyleaf.training.weighting import class_weights, with_class_weights

# Of a time limit. The rest is for scoring, blending and compiling the model.
_TIME_FOR_ROUNDS = 0.85
# A refit's work, over that of a race on one fold.
_REFIT_WORK = 0.8


def train(
    schema: Schema,
    examples: Examples,
    params: Params,
    *,
    validation: Examples | None = None,
    on_progress: OnProgress | None = None,
    base: Model | None = None,
) -> Model:
    """With `base`, adds trees to that model, whose schema must have encoded the examples."""
    began, threads = time.monotonic(), thread_count(params.n_jobs)
    if base is not None:
        schema, params = schema.with_outputs(()), inherited_params(base, params)
    everything = Subset.weighing_anything(examples)
    plan = _plan(schema, everything, params, validation is not None, base)
    recipe = plan.recipe
    if recipe.class_weight:
        weights = class_weights(schema, everything, recipe.class_weight)
        everything = Subset.weighing_anything(with_class_weights(examples, weights))
        validation = validation and with_class_weights(validation, weights)
    plans = contenders(plan, params, everything, continues=base is not None)
    bounds = output_bounds(plan, everything, base)

    given = Subset.weighing_anything(validation) if validation else None
    splits = choose_splits(
        plan, everything, given, races=len(plans) > 1, can_cross=params.validation_fraction is None
    )
    if splits.held_out is None and recipe.eval_metric:
        remedy = "" if recipe.method == "forest" else "early_stopping or "
        raise InputError(f"eval_metric needs {remedy}a validation set; give one")
    fitted = splits.pairs[0][0]
    _check_every_target_is_trained(schema, fitted if recipe.preset == "plain" else everything)
    folds = [Fold(plan, *pair, threads) for pair in splits.pairs] * splits.repeats
    judge = None
    if splits.held_out is not None:
        is_measured = (
            np.all([fold.is_measured[0] for fold in folds], axis=0) & splits.held_out.has_known()
        )
        judge = Judge(
            plan, everything if len(splits.pairs) > 1 else fitted, splits.held_out, is_measured
        )

    limit = (recipe.time_limit or math.inf) * _TIME_FOR_ROUNDS
    racing_share = len(folds) / (len(folds) + _REFIT_WORK) if splits.refits else 1.0
    selection = Selection(threads, base, on_progress)
    members = selection.choose(plans, folds, judge, began + limit * racing_share, racing_share)
    leader, model = members[0].models[0], None
    del folds
    report: dict[str, Any] = {
        "best_rounds": leader.report.best_rounds,
        "findings": _findings(members),
    }
    curves = leader.curves
    if splits.refits:
        more, is_timed = len(everything) / len(fitted), recipe.time_limit is not None
        # Only a refit that may run out of time needs the folds' models to fall back on.
        members = members if is_timed else [replace(member, models=[]) for member in members]
        del leader
        model = selection.refit(members, Fold(plan, everything, None, threads), more, began + limit)
    report["refitted"] = model is not None
    model = model or bagged(members)
    output_map = (
        model.output_map
        if recipe.method == "forest" and bounds is None
        else replace(model.output_map, bounds=bounds)
    )

    if selection.out_of_bag is not None:
        judge = Judge(plan, everything, selection.out_of_bag, selection.out_of_bag.has_known())
    if judge is not None and selection.raw is not None:
        assessed = assess(plan, judge, output_map, selection.raw)
        assessed["findings"] += report["findings"]
        report |= assessed | {
            "held_out": splits.chosen_as or "out of bag",
            "correlations": correlations(plan, everything),
        }
    final = model.report.model_copy(
        update=report
        | {
            "attempts": tuple(selection.attempts),
            "rows": len(everything) if len(splits.pairs) > 1 else model.report.rows,
        }
    )
    if output_map.bounds is model.output_map.bounds:
        model.report, model.curves = final, curves
        return model
    return Model(model.schema, model.columns, model.parts, output_map, final, curves)


def _findings(members: Sequence[Member]) -> tuple[str, ...]:
    recipe = members[0].plan.recipe
    if any(member.is_cut_short for member in members):
        return ("stopped by time_limit",)
    if recipe.early_stopping and any(
        own.max() > 0.99 * recipe.n_estimators for own in members[0].kept_rounds
    ):
        return ("stopped at the round limit, still improving; raise n_estimators or learning_rate",)
    return ()


def _plan(
    schema: Schema, rows: Subset, params: Params, has_validation: bool, base: Model | None
) -> Plan:
    examples = rows.examples
    weights = examples.weights, examples.known, params.class_weight, params.majority_fraction
    situation = Situation(
        rows=len(rows),
        is_weighted=any(own is not None for own in weights),
        has_validation=has_validation,
        has_gaps=rows.known() is not None,
        rows_are_related=examples.groups is not None or examples.times is not None,
        continues=base is not None,
    )
    plan = Plan(schema, resolve(params, schema, situation))
    check_compatible(params, plan, situation)
    if params.linear_term and (need := "a new model" if base else linear_defect(plan, rows)):
        raise InputError(f"linear_term needs {need}; arrange that, or leave linear_term out")
    if base is not None:
        check_same_outputs(base, plan)
    return plan


def _check_every_target_is_trained(schema: Schema, training: Subset) -> None:
    if not (has_known := training.has_known()).all():
        problem = "all its values are in rows that weigh nothing or are held out; add some"
        raise error_at(None, schema.target_names[has_known.argmin()], problem)
