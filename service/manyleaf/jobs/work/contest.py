"""promote=if_better: a new version against the live one, on rows that neither was fitted on."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from manyleaf.errors import InputError, ManyleafError
from manyleaf.jobs.job import Comparison
from manyleaf.jobs.messages import Order
from manyleaf.jobs.tasks import TrainTask
from manyleaf.jobs.work.compare import Mask, Side, compare, usable_rows
from manyleaf.jobs.work.stored import Stored
from manyleaf.model.model import Model
from manyleaf.store.versions import Promotion
from manyleaf.tables.examples import Examples
from manyleaf.tables.schema import Schema
from manyleaf.training.fingerprints import row_hashes
from manyleaf.training.holdout import hold_out
from manyleaf.training.subsets import Subset

FEWEST_ROWS = 30
# Of the rows that are new to the live version.
_HELD_OUT = 0.2
_MOST_HELD_OUT = 100_000


class Contest:
    """Chooses the rows before training, which must leave out `excluded`."""

    def __init__(
        self,
        order: Order,
        task: TrainTask,
        rival: Stored,
        base: Stored | None,
        schema: Schema,
        examples: Examples,
        validation: Examples | None,
    ) -> None:
        self.excluded: Mask | None = None
        self._task, self._rival, self._obstacle = task, rival, ""
        self._ours = validation or examples
        try:
            self._theirs = _as_served(rival, order, task)
            rows = usable_rows(self._ours, self._theirs)
            for own, reading in ((rival, self._theirs), (base, self._ours)):
                if own is not None and (fitted := own.was_fitted_on(reading)) is not None:
                    rows &= ~fitted
                elif own is not None and validation is None:
                    raise InputError(f"the rows of {own.name} are not known; give a validation set")
            hashes = row_hashes(examples)
            if validation is None:
                # Rows are held out as the live version's were, unless the request says how.
                is_free = examples.times is None and examples.groups is None
                kin: dict[str, Any] = (
                    {"times": self._theirs.times, "groups": self._theirs.groups} if is_free else {}
                )
                self._rows = _held_out(schema, replace(examples, **kin), _enough(rows))
                # A copy of a judging row would give its answer away.
                self.excluded = _leaving_half(np.isin(hashes, hashes[self._rows]))
            else:
                self._rows = _enough(rows & ~np.isin(row_hashes(validation), hashes))
        except ManyleafError as error:
            self._obstacle = str(error)

    def judge(self, model: Model) -> tuple[Promotion, Comparison | None]:
        if self._obstacle:
            return Promotion(False, f"the two could not be compared: {self._obstacle}"), None
        none = np.zeros_like(self._rows)
        fitted = None if self._rival.row_hashes is None else none
        sides = [
            Side(self._rival.name, self._rival.model, self._theirs, fitted),
            Side("new", model, self._ours, none),
        ]
        try:
            comparison = compare(sides, self._rows)
        except InputError as error:
            return Promotion(False, f"the two could not be compared: {error}"), None
        if (ratio := comparison.error_ratio) is None:
            return Promotion(False, "the two have different outputs to compare"), comparison
        reason = (
            f"the new version's error is {ratio:.4g} times that of {self._rival.name}, "
            f"on {comparison.rows:,} rows that neither was fitted on"
        )
        return Promotion(ratio < 1, reason, self._task.force, self._rival.number), comparison


def _as_served(rival: Stored, order: Order, task: TrainTask) -> Examples:
    """With no new markers, if it can be: they would disguise the rows that it was fitted on."""
    table, options = order.validation or order.input, task.options
    if options.time_column is None and options.group_column is None:
        options = options.model_copy(update={"time_column": rival.model.report.data.time_column})
    with suppress(InputError):
        return rival.read(table, options.model_copy(update={"missing": []}), order.limits)
    return rival.read(table, task.options, order.limits)


def _enough(rows: Mask) -> Mask:
    if (found := int(rows.sum())) < FEWEST_ROWS:
        raise InputError(
            f"only {found} rows can be kept from both, and it takes {FEWEST_ROWS}; add new rows"
        )
    return rows


def _held_out(schema: Schema, examples: Examples, new: Mask) -> Mask:
    """The latest rows or whole groups, as for validation."""
    count = int(new.sum())
    size = min(max(round(count * _HELD_OUT), FEWEST_ROWS), _MOST_HELD_OUT)
    try:
        held = hold_out(schema, Subset(examples, np.flatnonzero(new)), size / count, 0)[1]
    except InputError:
        # They are too few to part, or share one time or group.
        return new
    is_held = np.zeros_like(new)
    is_held[held.positions()] = True
    return is_held if len(held) >= FEWEST_ROWS else new


def _leaving_half(excluded: Mask) -> Mask:
    if excluded.mean() > 0.5:
        raise InputError("judging would take over half of the rows; give a validation set")
    return excluded
