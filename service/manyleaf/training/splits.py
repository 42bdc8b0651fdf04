"""Which folds a training uses, and whether it ends by fitting on all rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyleaf.errors import InputError
from manyleaf.model.report import HeldOut
from manyleaf.training.holdout import cross_folds, forward_folds, hold_out
from manyleaf.training.plan import Plan
from manyleaf.training.repeats import copy_groups
from manyleaf.training.subsets import Subset

_FOLDS = 5
# One split of fewer rows than this, or with fewer of some class, too often picks the wrong recipe.
_ROWS_FOR_ONE_SPLIT, _CLASS_ROWS_FOR_ONE_SPLIT = 4000, 60
# Past this, a rare class is not worth five times the work.
_MOST_ROWS_TO_CROSS = 20_000
# On a validation set, best averages this many runs of each recipe in place of folds.
_REPEATS = 3


class Splits(NamedTuple):
    # Training rows, and the rows that judge them.
    pairs: Sequence[tuple[Subset, Subset | None]]
    chosen_as: HeldOut | None = None
    repeats: int = 1
    refits: bool = False
    findings: tuple[str, ...] = ()

    def held_out(self) -> Subset | None:
        """Every row that some pair holds out."""
        each = [rows for _, rows in self.pairs if rows is not None]
        if len(each) < 2:
            return next(iter(each), None)
        return Subset(each[0].examples, np.sort(np.concatenate([own.positions() for own in each])))


def choose_splits(
    plan: Plan, everything: Subset, validation: Subset | None, *, can_cross: bool
) -> Splits:
    recipe, examples = plan.recipe, everything.examples
    if validation is not None:
        repeats = (
            _REPEATS
            if recipe.preset == "best" and recipe.method == "gbdt" and recipe.early_stopping
            else 1
        )
        return Splits([(everything, validation)], "validation set", repeats)
    if not recipe.early_stopping and not recipe.cv_folds:
        return Splits([(everything, None)])
    if (
        examples.groups is None
        and examples.times is None
        and examples.peers.is_alone
        and (groups := copy_groups(everything)) is not None
    ):
        copies = len(everything) - len(np.unique(everything.take(groups)))
        finding = f"{copies:,} rows are copies of others, and were held out together with them"
        grouped = Subset(replace(examples, groups=groups), everything.rows)
        return _own_rows(plan, grouped, can_cross)._replace(findings=(finding,))
    return _own_rows(plan, everything, can_cross)


def _own_rows(plan: Plan, everything: Subset, can_cross: bool) -> Splits:
    recipe, is_timed = plan.recipe, everything.examples.times is not None
    if recipe.cv_folds and is_timed:
        return Splits(forward_folds(everything, recipe.cv_folds), "cross-validation", refits=True)
    can_cross = can_cross and recipe.preset != "plain" and recipe.method == "gbdt" and not is_timed
    bags = can_cross and recipe.preset == "best"
    if recipe.cv_folds or bags or (can_cross and _is_small(plan, everything)):
        pairs = cross_folds(plan.schema, everything, recipe.cv_folds or _FOLDS, recipe.random_state)
        if recipe.cv_folds and len(pairs) < recipe.cv_folds:
            raise InputError(
                f"cv_folds is {recipe.cv_folds}, over the {len(pairs)} rows or groups; lower it"
            )
        if len(pairs) > 1:
            # A bag averages its folds' models, so each of them must have seen every target.
            is_complete = all(training.has_known().all() for training, _ in pairs)
            return Splits(pairs, "cross-validation", refits=not (bags and is_complete))
    fitted, held_out, chosen_as = hold_out(
        plan.schema, everything, recipe.validation_fraction, recipe.random_state
    )
    return Splits([(fitted, held_out)], chosen_as, refits=recipe.preset != "plain")


def _is_small(plan: Plan, rows: Subset) -> bool:
    if (
        len(plan.schema.targets) == 1
        and plan.schema.task == "multiclass"
        and len(rows) <= _MOST_ROWS_TO_CROSS
    ):
        rarest = np.unique_counts(rows.targets()[:, 0]).counts.min()
        return bool(rarest < _CLASS_ROWS_FOR_ONE_SPLIT) or len(rows) < _ROWS_FOR_ONE_SPLIT
    return len(rows) < _ROWS_FOR_ONE_SPLIT
