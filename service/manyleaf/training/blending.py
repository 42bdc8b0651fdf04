"""Averages of models' raw scores: choosing the shares, and making one model of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.core.linear import Linear
from manyleaf.model.model import Model
from manyleaf.model.parts import round_count, united

_STEPS = 8
# A model makes the blend larger and slower, so it must lower the loss by this share to get in.
PRICE_OF_A_MEMBER = {"plain": 0.0, "auto": 0.005, "best": 0.0}


def choose_shares(
    scores: Sequence[Floats], loss: Callable[[Floats], float], most: int, price: float
) -> Floats:
    """Adds the model that helps most, again and again (Caruana et al., 2004), and keeps the best
    blend on the way. `scores` are each model's on the held-out rows."""
    counts, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    best, lowest = np.eye(len(scores))[0], np.inf
    for step in range(1, _STEPS + 1 if len(scores) > 1 else 0):
        members = np.count_nonzero(counts)
        costs = {}
        for index in range(len(scores)) if members < most else np.flatnonzero(counts).tolist():
            own = loss((total + scores[index]) / step)
            costs[index] = own + abs(own) * price * (members + (not counts[index]))
        chosen = min(costs, key=costs.__getitem__)
        counts[chosen] += 1
        total += scores[chosen]
        if costs[chosen] < lowest:
            best, lowest = counts / step, costs[chosen]
    return np.asarray(best)


def blend(models: Sequence[Model], shares: Sequence[float]) -> Model:
    """The shares add up to one. The report and the curves are the first model's."""
    first = models[0]
    if len(models) == 1:
        return first
    columns, parts, terms = first.columns, [], []
    # Offsets may be far larger than their differences.
    offset = first.output_map.offset.copy()
    for model, share in zip(models, shares, strict=True):
        columns, places = united(columns, model.columns)
        parts += [
            replace(p, trees=p.trees.renumbered(places), scale=p.scale * share) for p in model.parts
        ]
        offset += share * (model.output_map.offset - first.output_map.offset)
        if linear := model.output_map.linear:
            terms.append(
                replace(linear, weights=linear.weights * share, limits=linear.limits * share)
            )
    output_map = replace(first.output_map, offset=offset, linear=_sum_of(terms) if terms else None)
    report = first.report.model_copy(update={"rounds": round_count(parts)})
    return Model(first.schema, columns, parts, output_map, report, first.curves)


def _sum_of(terms: Sequence[Linear]) -> Linear:
    """Terms of one input and range become one."""
    keys = np.vstack([np.column_stack([own.inputs, own.ranges]) for own in terms])
    distinct, places = np.unique(keys, axis=0, return_inverse=True)
    weights = np.zeros((len(distinct), terms[0].weights.shape[1]))
    np.add.at(weights, places, np.vstack([own.weights for own in terms]))
    return Linear(
        distinct[:, 0].astype(np.int32),
        distinct[:, 1:].copy(),
        weights,
        np.sum([own.limits for own in terms], axis=0),
    )
