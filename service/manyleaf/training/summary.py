"""From a finished run to a model, its curves and its report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manyleaf.model.model import Model
from manyleaf.model.parts import pruned, round_count, united
from manyleaf.model.report import Components, Curves, Report, Votes
from manyleaf.training.learners.adaboost import AdaBoostLearner
from manyleaf.training.losses.residuals import PrincipalComponents
from manyleaf.training.plan import Plan
from manyleaf.training.run import Run
from manyleaf.training.track import Track

_VALIDATION, _OUT_OF_BAG = 1, 2
# Curves are stored in the model, and with many outputs they could outweigh its trees.
_CURVE_CELLS, _FEWEST_CURVE_POINTS = 1 << 13, 12


def finished_model(run: Run) -> Model:
    """It takes the run's trees, so it can be called only once."""
    plan, base, columns = run.plan, run.base, run.fold.binning.columns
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
        rows=run.fold.training.size,
        rounds=round_count(parts),
        metric=metrics.pop() if len(metrics) == 1 else "loss",
        data=run.fold.training.examples.notes,
        best_rounds=_best_rounds(plan, run.tracks) if plan.recipe.early_stopping else {},
        adaboost=_votes(plan, run.tracks),
        components=_components(run.tracks),
    )
    return Model(plan.model_schema, columns, parts, run.output_map, report, _curves(run))


def _best_rounds(plan: Plan, tracks: Sequence[Track]) -> dict[str, int]:
    best = np.empty(len(plan.output_targets), np.int64)
    for track in tracks:
        rounds = track.stopping.kept()[track.learner.column_units]
        best[track.learner.outputs] = rounds if track.learner.scale.ndim == 1 else rounds[0]
    return dict(zip(plan.model_schema.outputs, best.tolist(), strict=True))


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


def _curves(run: Run) -> Curves:
    """A learner that stopped before the others keeps its last value."""
    last, outputs = run.rounds, len(run.plan.output_targets)
    points = min(last, max(_FEWEST_CURVE_POINTS, _CURVE_CELLS // outputs))
    rounds, recipe = np.linspace(1, last, points).round().astype(np.int64), run.plan.recipe
    curves = np.zeros((3, points, outputs))
    for track in run.tracks:
        by_output = track.learner.by_output
        losses = np.stack([track.losses_at(number) for number in rounds.tolist()], axis=1)
        own = by_output(losses[:_OUT_OF_BAG])
        if recipe.oob_score and recipe.method == "gbdt":
            # A fall in the loss, as a fall in the metric to where training then stood.
            before = by_output(np.maximum(losses[0] + losses[_OUT_OF_BAG], 0))
            unseen = (before - own[0]) * (rounds <= track.rounds)[:, None]
        else:
            unseen = by_output(losses[_OUT_OF_BAG])
        curves[:, :, track.learner.outputs] = *own, unseen
    return Curves(
        rounds,
        curves[0],
        curves[_VALIDATION] if run.fold.validation else None,
        curves[_OUT_OF_BAG] if recipe.oob_score else None,
        np.array(run.watched)[rounds - 1, 0] if run.watched else None,
    )
