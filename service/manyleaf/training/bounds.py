"""The lowest and highest answers that a regression model may give."""

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.training.plan import Plan, by_name
from manyleaf.training.subsets import Subset

_LARGEST = float(np.finfo(np.float64).max)


def output_bounds(plan: Plan, rows: Subset, base: Model | None) -> NDArray[np.float64] | None:
    """(2, outputs), or None if nothing is bounded."""
    given, names = plan.recipe.output_bounds, plan.schema.target_names
    if plan.schema.task != "regression" or plan.losses[0] in ("lambdarank", "cox"):
        if given:
            raise InputError(
                "output_bounds needs targets that are predicted as numbers; leave it out"
            )
        return None
    bounds = np.outer([-_LARGEST, _LARGEST], np.ones(len(names)))
    if plan.recipe.preset != "plain" and not callable(plan.recipe.loss):
        known = rows.known()
        lowest = rows.targets().min(axis=0, initial=0, where=True if known is None else known)
        never_negative = rows.peers.joined(lowest, np.minimum) >= 0
        if base is not None:
            before = base.output_map.bounds
            firsts = plan.output_targets.searchsorted(np.arange(len(names)))
            never_negative &= before is not None and before[0, firsts] == 0
        bounds[0, never_negative] = 0
    by_target = given if isinstance(given, dict) else dict.fromkeys(names, given)
    for index, own in enumerate(by_name("output_bounds", by_target, names, "target", None)):
        if own is not None:
            low, high = own
            bounds[:, index] = -_LARGEST if low is None else low, _LARGEST if high is None else high
    if (bounds[0] > bounds[1]).any():
        raise InputError("output_bounds has a lower bound above its upper one; give [low, high]")
    return (
        None
        if (abs(bounds) == _LARGEST).all()
        else np.ascontiguousarray(bounds[:, plan.output_targets])
    )
