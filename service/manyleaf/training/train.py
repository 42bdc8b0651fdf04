"""From examples and Params to a Model."""

import numpy as np

from manyleaf.core.threads import thread_count
from manyleaf.errors import CancelledError, InputError
from manyleaf.model.model import Model
from manyleaf.model.report import HeldOut
from manyleaf.tables.examples import Examples
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.training.boosting import Boosting, OnRound
from manyleaf.training.compatibility import check_compatible
from manyleaf.training.holdout import hold_out
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan
from manyleaf.training.presets import Situation, resolve
from manyleaf.training.progress import OnProgress, Progress, Stage
from manyleaf.training.subsets import Subset
from manyleaf.training.summary import held_out_scores, model_of, out_of_bag_scores
from manyleaf.training.weighting import class_weights, with_class_weights

# What a model's outputs mean, which a continuation takes over unless it is told otherwise.
_MEANING = ("loss", "quantiles")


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
    everything = Subset.weighing_anything(examples)
    plan = _plan(schema, everything, params, validation is not None, base)
    recipe = plan.recipe
    if recipe.class_weight:
        weights = class_weights(schema, everything, recipe.class_weight)
        everything = Subset.weighing_anything(with_class_weights(examples, weights))
        validation = validation and with_class_weights(validation, weights)
    boosting = Boosting(plan, thread_count(params.n_jobs), base)

    fitted, held_out = everything, Subset.weighing_anything(validation) if validation else None
    chosen_as: HeldOut = "validation set"
    if held_out is None and recipe.early_stopping:
        fitted, held_out, chosen_as = hold_out(
            schema, everything, recipe.validation_fraction, recipe.random_state
        )
    if held_out is None and recipe.eval_metric:
        raise InputError("eval_metric needs early_stopping or a validation set; give one")
    refits = recipe.preset == "auto" and fitted is not everything
    _check_every_target_is_trained(schema, everything if refits else fitted)
    on_round = _reporter(on_progress, "fit", recipe.n_estimators, 0.0, 0.5 if refits else 1.0)
    run = boosting.run(fitted, held_out, on_round)
    model, scores = model_of(boosting, run, fitted), {}
    if held_out is not None:
        scores = held_out_scores(boosting, run, model, held_out, chosen_as)
    elif recipe.method == "forest" and recipe.oob_score:
        scores = out_of_bag_scores(plan, run)

    if refits:
        # More rows bear more rounds, about in proportion.
        more = len(everything) / len(fitted)
        rounds = [np.rint(track.stopping.kept() * more).astype(np.int64) for track in run.tracks]
        rounds = [np.minimum(own, recipe.n_estimators) for own in rounds]
        on_round = _reporter(on_progress, "refit", max(map(max, rounds)), 0.5, 1.0)
        curves = model.curves
        del model, run
        model = model_of(boosting, boosting.run(everything, None, on_round, rounds), everything)
        model.curves = curves
    model.report = model.report.model_copy(update=scores)
    return model


def _plan(
    schema: Schema, rows: Subset, params: Params, has_validation: bool, base: Model | None
) -> Plan:
    if base is not None:
        schema = schema.with_outputs(())
        stored = base.report.params
        if stored["method"] != "gbdt" or (stored["loss"] == "custom" and params.loss is None):
            raise InputError(
                "only a gbdt model can be continued, and a custom loss must be given again"
            )
        if params.loss is None:
            own = {name: stored[name] for name in _MEANING if getattr(params, name) is None}
            params = params.model_copy(update=own)
    weights = (
        rows.examples.weights,
        rows.examples.known,
        params.class_weight,
        params.majority_fraction,
    )
    situation = Situation(len(rows), any(own is not None for own in weights), has_validation)
    plan = Plan(schema, resolve(params, schema, situation))
    losses = {"custom"} if callable(params.loss) else set(plan.losses)
    check_compatible(params, plan.recipe, schema, losses, continues=base is not None)
    if base is not None:
        links = plan.output_map(base.output_map.offset).links
        if (links, plan.model_schema.outputs) != (base.output_map.links, base.schema.outputs):
            raise InputError(
                f"the model was trained with loss {stored['loss']}, whose outputs this loss and "
                "these quantiles do not match; leave them out"
            )
    return plan


def _check_every_target_is_trained(schema: Schema, training: Subset) -> None:
    if not (has_known := training.has_known()).all():
        problem = "all its values are in rows that weigh nothing or are held out; add some"
        raise error_at(None, schema.target_names[has_known.argmin()], problem)


def _reporter(
    on_progress: OnProgress | None, stage: Stage, rounds: int, start: float, end: float
) -> OnRound:
    def on_round(number: int, training_loss: float, validation_loss: float | None) -> None:
        fraction = start + (end - start) * number / rounds
        if on_progress and on_progress(
            Progress(stage, number, rounds, fraction, training_loss, validation_loss)
        ):
            raise CancelledError(f"training was cancelled in round {number}")

    return on_round
