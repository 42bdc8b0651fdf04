"""From examples and Params to a Model."""

import math
from dataclasses import asdict

from manyleaf.core.bins import find_edges
from manyleaf.errors import CancelledError, InputError
from manyleaf.model.model import Model
from manyleaf.model.report import Curves, Report
from manyleaf.tables.examples import Examples
from manyleaf.tables.schema import Schema
from manyleaf.training.boosting import Boosting, OnRound, Run
from manyleaf.training.params import Params
from manyleaf.training.presets import Recipe, resolve
from manyleaf.training.progress import OnProgress, Progress, Stage
from manyleaf.training.subsets import Subset

# About 500 rows to a bin; more would hardly move an edge.
_ROWS_FOR_EDGES = 1 << 17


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
        is_weighted=examples.weights is not None,
        has_validation=validation is not None,
    )
    settings = recipe.settings(len(schema.features), params.n_jobs)
    sample = everything.sample(_ROWS_FOR_EDGES, recipe.random_state)
    edges = find_edges(examples.features, sample.rows, recipe.max_bins, settings.threads)
    boosting = Boosting(schema, edges, settings)

    fitted, held_out = everything, Subset.weighing_anything(validation) if validation else None
    if held_out is None and recipe.early_stopping:
        fitted, held_out = _hold_out(everything, recipe)
    refits = recipe.preset == "auto" and fitted is not everything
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
    )
    if held_out is not None:
        report = _with_scores(report, schema, scored, len(held_out))
    return Model(schema, trees, final.objective.output_map, report, curves)


def _hold_out(everything: Subset, recipe: Recipe) -> tuple[Subset, Subset]:
    size = math.ceil(len(everything) * recipe.validation_fraction)
    if size >= len(everything):
        raise InputError(
            f"validation_fraction {recipe.validation_fraction:g} leaves none of "
            f"{len(everything):,} rows to train on; lower it, or turn early_stopping off"
        )
    return everything.split(size, recipe.random_state)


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


def _with_scores(report: Report, schema: Schema, run: Run, held_out_rows: int) -> Report:
    losses = run.losses[run.rounds_kept - 1, 1]
    scores = dict(zip(schema.outputs, run.objective.per_output(losses).tolist(), strict=True))
    loss = run.objective.overall(losses)
    return report.model_copy(
        update={"held_out_rows": held_out_rows, "loss": loss, "scores": scores}
    )
