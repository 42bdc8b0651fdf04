"""From examples and Params to a Model."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.threads import thread_count
from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.training.assessment import assess
from manyleaf.training.bounds import output_bounds
from manyleaf.training.checkpoints import Checkpoints
from manyleaf.training.compatibility import check_compatible
from manyleaf.training.continuation import check_same_outputs, inherited_params
from manyleaf.training.ordered_levels import with_gaps_bridged
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan
from manyleaf.training.presets import Situation, resolve
from manyleaf.training.profiling import profile_of
from manyleaf.training.progress import OnProgress
from manyleaf.training.recipes import contenders, settled_parameters
from manyleaf.training.ridge import linear_defect
from manyleaf.training.schedule import Schedule
from manyleaf.training.selection import Selection
from manyleaf.training.splits import choose_splits
from manyleaf.training.subsets import Subset
from manyleaf.training.weighting import class_weights, with_class_weights

_NEED_HELD_OUT = ("eval_metric", "search_trials")


def train(
    schema: Schema,
    examples: Examples,
    params: Params,
    *,
    validation: Examples | None = None,
    on_progress: OnProgress | None = None,
    base: Model | None = None,
    excluded: NDArray[np.bool_] | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """With `base`, adds trees to that model, whose schema must have encoded the examples.

    The `excluded` rows of the examples are as if absent. Given the `checkpoints` of an interrupted
    call with the same arguments, it goes on from them to the model that call would have made.
    """
    began, threads = time.monotonic(), thread_count(params.n_jobs)
    if base is not None:
        schema, params = schema.with_outputs(()), inherited_params(base, params)
    if params.loss == "cox":
        examples, validation = _whole_rows(examples), validation and _whole_rows(validation)
    everything = Subset.weighing_anything(examples, excluded)
    plan = _plan(schema, everything, params, validation is not None, base)
    recipe = plan.recipe
    if recipe.class_weight:
        weights = class_weights(schema, everything, recipe.class_weight)
        everything = Subset.weighing_anything(with_class_weights(examples, weights), excluded)
        validation = validation and with_class_weights(validation, weights)
    plans = contenders(plan, params, everything, continues=base is not None)
    bounds = output_bounds(plan, everything, base)
    given = Subset.weighing_anything(validation) if validation else None
    can_cross = params.validation_fraction is None and examples.peers.is_alone
    splits = choose_splits(plan, everything, given, can_cross=can_cross)
    if not splits.chosen_as and (name := next(filter(vars(recipe).get, _NEED_HELD_OUT), None)):
        remedy = "" if recipe.method == "forest" else "early_stopping, "
        raise InputError(f"{name} needs {remedy}cv_folds or a validation set; give one")
    _check_every_target_is_trained(schema, everything if splits.refits else splits.pairs[0][0])

    schedule = Schedule(plan, began, on_progress, checkpoints)
    selection = Selection(plan, splits, everything, threads, base, schedule)
    model = selection.fit(plans, settled_parameters(plan, params, everything))
    if base is None:
        model = with_gaps_bridged(model, everything)
    if not selection.has_refitted:
        for training, _ in selection.splits.pairs:
            _check_every_target_is_trained(schema, training)
    output_map = (
        model.output_map
        if bounds is None and recipe.method == "forest"
        else replace(model.output_map, bounds=bounds)
    )
    report, margins = assess(selection, model.report, output_map)
    model = model.changed(
        output_map=output_map, report=report, curves=selection.curves, margins=margins
    )
    judge, raw = selection.judge, selection.raw
    held_out = None if judge is None or raw is None else (judge.rows, output_map.answers(raw))
    return model.changed(profile=profile_of(model, plan, everything, held_out, threads))


def _plan(
    schema: Schema, rows: Subset, params: Params, has_validation: bool, base: Model | None
) -> Plan:
    examples = rows.examples
    weights = examples.weights, params.class_weight, params.majority_fraction
    situation = Situation(
        rows=rows.size,
        is_weighted=any(own is not None for own in weights),
        has_validation=has_validation,
        is_timed=examples.times is not None,
        has_gaps=rows.cell_weights() is not None,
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


def _whole_rows(examples: Examples) -> Examples:
    """A duration says nothing without its event, nor an event without its duration."""
    known = examples.known
    return examples if known is None else replace(examples, known=known & known.all(1)[:, None])


def _check_every_target_is_trained(schema: Schema, training: Subset) -> None:
    if not (has_known := training.has_known()).all():
        problem = "all its values are in rows that weigh nothing or are held out; add some"
        raise error_at(None, schema.target_names[has_known.argmin()], problem)
