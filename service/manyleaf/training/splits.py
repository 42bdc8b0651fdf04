"""Which folds a training uses, and whether it ends by fitting on all rows."""

from typing import NamedTuple

import numpy as np

from manyleaf.errors import InputError
from manyleaf.model.report import HeldOut
from manyleaf.training.holdout import cross_folds, forward_folds, hold_out
from manyleaf.training.plan import Plan
from manyleaf.training.subsets import Subset

_FOLDS = 5
# One split of fewer rows than this too often picks the wrong recipe.
_ROWS_FOR_ONE_SPLIT = 4000
# On a validation set, best averages this many runs of each recipe in place of folds.
_REPEATS = 3


class Splits(NamedTuple):
    # Training rows, and the rows that judge them.
    pairs: list[tuple[Subset, Subset | None]]
    # Every row that some pair holds out.
    held_out: Subset | None = None
    chosen_as: HeldOut | None = None
    repeats: int = 1
    refits: bool = False


def choose_splits(
    plan: Plan, everything: Subset, validation: Subset | None, *, races: bool, can_cross: bool
) -> Splits:
    recipe = plan.recipe
    bags = races and recipe.preset == "best"
    if validation is not None:
        return Splits(
            [(everything, validation)], validation, "validation set", _REPEATS if bags else 1
        )
    if recipe.cv_folds and everything.examples.times is not None:
        later = forward_folds(everything, recipe.cv_folds)
        rows = np.concatenate([own.positions() for _, own in later])
        return Splits(
            list(later), Subset(everything.examples, np.sort(rows)), "cross-validation", refits=True
        )
    if not recipe.early_stopping and not recipe.cv_folds:
        return Splits([(everything, None)])
    # Folds of rows in time would train on the future.
    can_cross = can_cross and races and everything.examples.times is None
    if recipe.cv_folds or (can_cross and (bags or len(everything) < _ROWS_FOR_ONE_SPLIT)):
        pairs = cross_folds(plan.schema, everything, recipe.cv_folds or _FOLDS, recipe.random_state)
        if recipe.cv_folds and len(pairs) < recipe.cv_folds:
            raise InputError(
                f"cv_folds is {recipe.cv_folds}, over the {len(pairs)} rows or groups; lower it"
            )
        if len(pairs) > 1:
            # A bag averages its folds' models, so each of them must have seen every target.
            is_complete = all(training.has_known().all() for training, _ in pairs)
            return Splits(
                list(pairs), everything, "cross-validation", refits=not (bags and is_complete)
            )
    fitted, held_out, chosen_as = hold_out(
        plan.schema, everything, recipe.validation_fraction, recipe.random_state
    )
    return Splits([(fitted, held_out)], held_out, chosen_as, refits=recipe.preset != "plain")
