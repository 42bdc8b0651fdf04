"""What a report says of a model, from its raw scores on rows that it was not fitted on."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import OutputMap
from manyleaf.model.intervals import margins_of
from manyleaf.model.report import Report, Spread
from manyleaf.tables.messages import show, show_some
from manyleaf.training.correlation import correlations, near_copies
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.judge import Judge
from manyleaf.training.metrics import LOWEST_PROBABILITY
from manyleaf.training.plan import Plan
from manyleaf.training.selection import Selection
from manyleaf.training.standardise import centre_and_scale
from manyleaf.training.subsets import Subset

# To count, a score must beat the baseline's by this share, and by this over the root of the rows.
_LEAST_GAIN, _CHANCE_GAIN = 0.01, 0.5
_ROWS_TO_BE_WILD_AMONG, _MOST_WILD = 100, 3
_POOLED_ROWS = 100_000
# Losses whose one output is a guess at the target itself.
_POINT_LOSSES = {"squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie"}


def assess(
    selection: Selection, report: Report, output_map: OutputMap
) -> tuple[Report, Floats | None]:
    """The finished report, and the margins of intervals."""
    plan, judge, raw, splits = selection.plan, selection.judge, selection.raw, selection.splits
    everything = selection.everything
    fields: dict[str, Any] = {
        "attempts": tuple(selection.attempts),
        "refitted": selection.has_refitted,
        "best_rounds": selection.best_rounds,
        "rows": len(everything) if len(splits.pairs) > 1 else report.rows,
    }
    findings = [*splits.findings, *selection.findings]
    # A plain run that scores nothing is not kept waiting for these.
    if everything.peers.is_alone and (judge is not None or plan.recipe.preset != "plain"):
        fields["correlations"] = correlations(plan, everything)
        findings += [*near_copies(plan, everything), *_wild_targets(plan, everything)]
    if judge is None or raw is None:
        return report.model_copy(update=fields | {"findings": (*report.findings, *findings)}), None
    if selection.base is not None and splits.chosen_as != "validation set":
        findings.append("the scores are too good if init_model was fitted on the held-out rows")
    answers, rows = output_map.answers(raw), judge.rows
    judged = _as_raw(plan, output_map, raw, answers)
    scores, baseline = judge.scores(judged), judge.scores(None)
    fields |= {
        "held_out": splits.chosen_as or "out of bag",
        "held_out_rows": rows.size,
        "loss": judge.loss(judged),
        "scores": scores,
        "baseline": baseline,
        "folds": _by_fold(selection, judge, judged) if len(splits.pairs) > 1 else {},
        "metrics": Evaluation(plan, rows).all(answers) if rows.peers.is_alone else {},
        "findings": (
            *report.findings,
            *_unlearned(scores, baseline, rows.known_counts()[plan.output_targets]),
            *findings,
        ),
    }
    margins = None
    if plan.schema.task == "regression" and _POINT_LOSSES.issuperset(plan.losses):
        margins = _margins(rows, answers)
    return report.model_copy(update=fields), margins


@np.errstate(over="ignore")
def _margins(rows: Subset, answers: Floats) -> Floats:
    errors, known = rows.targets() - answers, rows.known()
    if not rows.peers.is_alone:
        errors = errors if known is None else np.where(known, errors, np.nan)
        errors = rows.peers.pooled(errors[:: -(-rows.size // _POOLED_ROWS)])
        known = ~np.isnan(errors)
    return margins_of(errors, known)


def _by_fold(selection: Selection, judge: Judge, raw: Floats) -> dict[str, Spread]:
    found = []
    for _, rows in selection.splits.pairs:
        assert rows is not None
        own = Judge(
            selection.plan, selection.everything, rows, judge.is_measured & rows.has_known()
        )
        found.append(own.scores(raw[judge.rows.positions().searchsorted(rows.positions())]))
    known = {name: [own[name] for own in found if own[name] is not None] for name in found[0]}
    return {name: _spread(np.array(scores)) for name, scores in known.items() if len(scores) > 1}


def _spread(scores: Floats) -> Spread:
    unit = abs(scores).max() or 1.0
    return Spread(mean=(scores / unit).mean() * unit, std=(scores / unit).std(ddof=1) * unit)


def _as_raw(plan: Plan, output_map: OutputMap, raw: Floats, answers: Floats) -> Floats:
    """The raw scores that would give these answers with no bounds, sorting or averaging."""
    if plan.recipe.method == "forest" and plan.schema.task != "regression":
        shares = answers.clip(LOWEST_PROBABILITY, 1 - LOWEST_PROBABILITY)
        has_softmax = plan.schema.task == "multiclass" and shares.shape[1] > 2
        return np.asarray(np.log(shares if has_softmax else shares / (1 - shares)))
    kinds, sizes = zip(*output_map.links, strict=True)
    by_output, judged = np.array(kinds).repeat(sizes), raw.copy()
    own = np.isin(by_output, ("identity", "sort"))
    judged[:, own] = answers[:, own]
    if output_map.bounds is not None:
        held = answers.clip(np.finfo(np.float64).tiny)
        shares = held.clip(None, 1 - LOWEST_PROBABILITY)
        for kind, inverse in (("exp", np.log(held)), ("logistic", np.log(shares / (1 - shares)))):
            judged[:, by_output == kind] = inverse[:, by_output == kind]
    return judged


def _unlearned(
    scores: Mapping[str, float | None],
    baseline: Mapping[str, float | None],
    rows: NDArray[np.int64],
) -> Iterator[str]:
    shares = 1 - np.maximum(_LEAST_GAIN, _CHANCE_GAIN / np.sqrt(rows.clip(1)))
    names = [
        name
        for (name, score), share in zip(scores.items(), shares, strict=True)
        if score is not None and 0 < share * (baseline[name] or 0) <= score
    ]
    if names:
        yield f"no better than a constant on the held-out rows: {show_some(names)}"


def _wild_targets(plan: Plan, rows: Subset) -> Iterator[str]:
    if set(plan.losses) != {"squared_error"}:
        return
    values, known = rows.targets(), rows.known()
    centre, spread = centre_and_scale(values, None, None, known)
    values, counts = (
        values if known is None else np.where(known, values, centre),
        rows.known_counts(),
    )
    can_be_wild = (spread > 0) & (counts >= _ROWS_TO_BE_WILD_AMONG)
    for extreme in (np.argmin, np.argmax):
        places = extreme(values, axis=0)
        distances = abs(values[places, range(len(centre))] / 2 - centre / 2)
        # It alone then holds over half of the variance.
        is_wild = (distances / np.sqrt(counts.clip(1) / 8) > spread) & can_be_wild
        for target in np.flatnonzero(is_wild)[:_MOST_WILD]:
            yield (
                f"row {rows.positions()[places[target]] + 1} holds most of the variance of "
                f"{show(plan.schema.target_names[target])}, which pulls every answer; "
                "correct it, or use loss huber"
            )
