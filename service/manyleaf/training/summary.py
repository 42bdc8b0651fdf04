"""From a finished run to a model, its curves and its report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.model.model import Model
from manyleaf.model.parts import pruned, round_count, united
from manyleaf.model.report import Components, Curves, HeldOut, Report, Votes
from manyleaf.training.boosting import Boosting, Run, Track
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.learners.adaboost import AdaBoostLearner
from manyleaf.training.learners.forest import ForestLearner
from manyleaf.training.losses.block import Floats
from manyleaf.training.losses.residuals import PrincipalComponents
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset

_VALIDATION, _OUT_OF_BAG = 1, 2
# Curves are stored in the model, and with many outputs they could outweigh its trees.
_CURVE_CELLS, _FEWEST_CURVE_POINTS = 1 << 13, 12


def model_of(boosting: Boosting, run: Run, fitted: Subset) -> Model:
    """It takes the run's trees, so it can be called only once."""
    plan, base, columns = boosting.plan, boosting.base, run.columns
    parts = [track.learner.part(track.stopping.kept()) for track in run.tracks]
    if plan.recipe.prune_error:
        parts = pruned(parts, plan.recipe.prune_error)
    if base is not None:
        columns, places = united(base.columns, columns)
        later = (
            replace(p, trees=p.trees.renumbered(places), first_round=base.n_rounds) for p in parts
        )
        parts = [*base.parts, *later]
    metrics = {block.metric for track in run.tracks for block in track.learner.blocks}
    report = Report(
        params=plan.recipe.as_json(),
        rows=len(fitted),
        rounds=round_count(parts),
        metric=metrics.pop() if len(metrics) == 1 else "loss",
        data=fitted.examples.notes,
        adaboost=_votes(plan, run.tracks),
        components=_components(run.tracks),
    )
    return Model(plan.model_schema, columns, parts, run.output_map, report, _curves(plan, run))


def _votes(plan: Plan, tracks: Sequence[Track]) -> dict[str, Votes]:
    return {
        plan.schema.target_names[learner.unit_targets[0]]: learner.votes(track.stopping.kept()[0])
        for track in tracks
        if isinstance(learner := track.learner, AdaBoostLearner)
    }


def _components(tracks: Sequence[Track]) -> Components | None:
    blocks = (track.learner.blocks[0] for track in tracks)
    found = [block.report for block in blocks if isinstance(block, PrincipalComponents)]
    if not found:
        return None
    sizes = [len(own.reconstruction_errors) for own in found]
    return Components(
        count=sum(own.count for own in found),
        variance_kept=float(np.average([own.variance_kept for own in found], weights=sizes)),
        reconstruction_errors={k: v for own in found for k, v in own.reconstruction_errors.items()},
    )


def _curves(plan: Plan, run: Run) -> Curves:
    """A learner that stopped before the others keeps its last value."""
    last, outputs = max(len(track.history) for track in run.tracks), len(plan.output_targets)
    points = min(last, max(_FEWEST_CURVE_POINTS, _CURVE_CELLS // outputs))
    rounds, recipe = np.linspace(1, last, points).round().astype(np.int64), plan.recipe
    curves = np.zeros((3, points, outputs))
    for track in run.tracks:
        history, by_output = track.history, track.learner.by_output
        losses = np.stack([history[min(number, len(history)) - 1] for number in rounds], axis=1)
        own = by_output(losses[:_OUT_OF_BAG])
        if recipe.oob_score and recipe.method == "gbdt":
            # A fall in the loss, as a fall in the metric to where training then stood.
            before = by_output(np.maximum(losses[0] + losses[_OUT_OF_BAG], 0))
            unseen = (before - own[0]) * (rounds <= len(history))[:, None]
        else:
            unseen = by_output(losses[_OUT_OF_BAG])
        curves[:, :, track.learner.outputs] = *own, unseen
    return Curves(
        rounds,
        curves[0],
        curves[_VALIDATION] if len(run.tracks[0].shares) > 1 else None,
        curves[_OUT_OF_BAG] if recipe.oob_score else None,
        np.array(run.eval_metric)[rounds - 1] if run.eval_metric else None,
    )


def held_out_scores(
    boosting: Boosting, run: Run, model: Model, held_out: Subset, chosen_as: HeldOut
) -> dict[str, Any]:
    """The report's fields about rows that `model` was not fitted on."""
    features: Any = held_out.examples.features
    features = features if held_out.rows is None else features[held_out.rows]
    answers = model.predict_encoded(features, boosting.threads)
    return _scores(boosting.plan, run, _VALIDATION, held_out, answers) | {"held_out": chosen_as}


def out_of_bag_scores(plan: Plan, run: Run) -> dict[str, Any]:
    """The same for a forest, from each training row's trees that did not see it."""
    training = run.tracks[0].learner.setup.sides[0].subset
    scores, is_unseen = np.tile(run.output_map.offset, (len(training), 1)), np.zeros(0, bool)
    for track in run.tracks:
        if isinstance(track.learner, ForestLearner):
            # Every group's trees draw the same rows.
            own, is_unseen = track.learner.out_of_bag_scores()
            scores[:, track.learner.outputs] += own
    if not is_unseen.any():
        return {}
    answers, unseen = run.output_map.answers(scores[is_unseen]), training.parted(is_unseen)[1]
    return _scores(plan, run, _OUT_OF_BAG, unseen, answers) | {"held_out": "out of bag"}


def _scores(plan: Plan, run: Run, side: int, rows: Subset, answers: Floats) -> dict[str, Any]:
    names = plan.model_schema.outputs
    scores, best, loss = np.empty(len(names)), np.empty(len(names), np.int64), 0.0
    for track in run.tracks:
        learner = track.learner
        rounds: NDArray[np.int64] = track.stopping.kept()[learner.column_units]
        losses = np.array([track.history[number - 1][side, at] for at, number in enumerate(rounds)])
        scores[learner.outputs] = learner.by_output(losses)
        best[learner.outputs] = rounds if learner.scale.ndim == 1 else rounds[0]
        loss += float((learner.by_unit(losses) * track.shares[-1]).sum())
    metrics = Evaluation(plan, rows).all(answers)
    by_name = dict(
        zip(
            names,
            np.where(run.is_measured[plan.output_targets], scores, np.array(None)).tolist(),
            strict=True,
        )
    )
    return {
        "held_out_rows": len(rows),
        "loss": loss,
        # The components' losses give only an estimate for each target.
        "scores": metrics["rmse"].outputs if plan.recipe.principal_components else by_name,
        "best_rounds": dict(zip(names, best.tolist(), strict=True))
        if plan.recipe.early_stopping
        else {},
        "metrics": metrics,
    }
