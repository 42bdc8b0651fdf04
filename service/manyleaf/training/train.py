"""From examples and Params to a Model."""

from dataclasses import asdict

import numpy as np

from manyleaf.core.threads import thread_count
from manyleaf.errors import CancelledError
from manyleaf.model.model import Model
from manyleaf.model.report import Curves, HeldOut, Report
from manyleaf.tables.examples import Examples
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.training.boosting import Boosting, OnRound, Run
from manyleaf.training.holdout import hold_out
from manyleaf.training.params import Params
from manyleaf.training.presets import resolve
from manyleaf.training.progress import OnProgress, Progress, Stage
from manyleaf.training.subsets import Subset


def train(
    schema: Schema,
    examples: Examples,
    params: Params,
    *,
    validation: Examples | None = None,
    on_progress: OnProgress | None = None,
) -> Model:
    everything = Subset.weighing_anything(examples)
    recipe = resolve(
        params,
        schema,
        len(everything),
        is_weighted=examples.weights is not None or examples.known is not None,
        has_validation=validation is not None,
    )
    boosting = Boosting(schema, recipe, thread_count(params.n_jobs))

    fitted, held_out = everything, Subset.weighing_anything(validation) if validation else None
    chosen_as: HeldOut = "validation set"
    if held_out is None and recipe.early_stopping:
        fitted, held_out, chosen_as = hold_out(
            schema, everything, recipe.validation_fraction, recipe.random_state
        )
    refits = recipe.preset == "auto" and fitted is not everything
    _check_every_target_is_trained(schema, everything if refits else fitted)
    rounds = recipe.n_estimators
    patience = recipe.n_iter_no_change if recipe.early_stopping else None
    on_round = _reporter(on_progress, "fit", rounds, 0.0, 0.5 if refits else 1.0)
    trees, scored = boosting.run(fitted, held_out, rounds, patience, on_round)
    final = scored
    if refits:
        del trees
        # More rows bear more rounds, about in proportion.
        rounds = min(rounds, round(scored.rounds_kept * len(everything) / len(fitted)))
        on_round = _reporter(on_progress, "refit", rounds, 0.5, 1.0)
        fitted = everything
        trees, final = boosting.run(fitted, None, rounds, None, on_round)

    curves = Curves(*scored.objective.per_output(scored.losses).swapaxes(0, 1))
    report = Report(
        params=asdict(recipe),
        rows=len(fitted),
        rounds=len(trees),
        metric=final.objective.metric,
        data=examples.notes,
    )
    if held_out is not None:
        held = {"held_out": chosen_as, "held_out_rows": len(held_out)}
        report = report.model_copy(update=held | _scores(schema, scored))
    return Model(schema, final.columns, trees, final.objective.output_map, report, curves)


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


def _scores(schema: Schema, run: Run) -> dict[str, object]:
    losses = run.losses[run.rounds_kept - 1, 1]
    widths = [len(t.classes) if schema.task == "multiclass" else 1 for t in schema.targets]
    is_measured = run.is_measured.repeat(widths)
    scores = np.where(is_measured, run.objective.per_output(losses), np.array(None)).tolist()
    return {
        "loss": run.objective.overall(losses, run.is_measured),
        "scores": dict(zip(schema.outputs, scores, strict=True)),
    }
