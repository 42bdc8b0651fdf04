"""What a report says of a model, from its raw scores on rows that it was not fitted on."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from manyleaf.core.forest import OutputMap
from manyleaf.tables.messages import show_some
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.judge import Judge
from manyleaf.training.losses.block import Floats
from manyleaf.training.metrics import LOWEST_PROBABILITY
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset

# A score within this share of the baseline's is no better than it.
_NO_BETTER = 0.99
_MOST_CORRELATED_TARGETS = 32
_ROWS_FOR_CORRELATIONS = 20_000


def assess(plan: Plan, judge: Judge, output_map: OutputMap, raw: Floats) -> dict[str, Any]:
    """Fields of the report."""
    answers = output_map.answers(raw)
    judged = _as_raw(plan, output_map, raw, answers)
    scores, baseline = judge.scores(judged), judge.scores(None)
    return {
        "held_out_rows": len(judge.rows),
        "loss": judge.loss(judged),
        "scores": scores,
        "baseline": baseline,
        "metrics": Evaluation(plan, judge.rows).all(answers),
        "findings": tuple(_unlearned(scores, baseline)),
    }


def _as_raw(plan: Plan, output_map: OutputMap, raw: Floats, answers: Floats) -> Floats:
    """The raw scores that would give these answers with no bounds, sorting or averaging."""
    if plan.recipe.method == "forest" and plan.schema.task != "regression":
        shares = answers.clip(LOWEST_PROBABILITY, 1 - LOWEST_PROBABILITY)
        has_softmax = plan.schema.task == "multiclass" and shares.shape[1] > 2
        return np.asarray(np.log(shares if has_softmax else shares / (1 - shares)))
    kinds, sizes = zip(*output_map.links, strict=True)
    return np.where(np.isin(kinds, ("identity", "sort")).repeat(sizes), answers, raw)


def _unlearned(
    scores: Mapping[str, float | None], baseline: Mapping[str, float | None]
) -> Iterator[str]:
    names = [
        name
        for name, score in scores.items()
        if score is not None and 0 < _NO_BETTER * (baseline[name] or 0) <= score
    ]
    if names:
        yield f"no better than a constant on the held-out rows: {show_some(names)}"


def correlations(plan: Plan, rows: Subset) -> list[list[float]]:
    """Pearson's, over the rows that have both targets; 0 for a constant."""
    count = len(plan.schema.targets)
    if plan.schema.task == "multiclass" or not 1 < count <= _MOST_CORRELATED_TARGETS:
        return []
    sample = rows.sample(_ROWS_FOR_CORRELATIONS, 0)
    values, known = sample.targets().astype(np.float64) / 2, sample.known()
    known = np.ones(values.shape, bool) if known is None else known
    values = (values - values[known.argmax(axis=0), range(count)]) * known
    values /= np.maximum(abs(values).max(axis=0), np.finfo(np.float64).tiny)
    ones = known.astype(np.float64)
    sizes, sums, squares, products = (
        a.T @ b for a, b in ((ones, ones), (values, ones), (values**2, ones), (values, values))
    )
    spreads = np.sqrt((sizes * squares - sums**2).clip(0))
    both = spreads * spreads.T
    found: list[list[float]] = (
        ((sizes * products - sums * sums.T) / np.where(both > 0, both, np.inf))
        .clip(-1, 1)
        .round(3)
        .tolist()
    )
    return found
