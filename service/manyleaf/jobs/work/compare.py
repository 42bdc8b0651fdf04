"""Two versions scored side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.jobs.job import Comparison, Scores
from manyleaf.jobs.messages import Message, Order, Update
from manyleaf.jobs.tasks import CompareTask
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.jobs.work.stored import Stored
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.training.comparison import error_ratio, measure
from manyleaf.training.continuation import check_named_columns
from manyleaf.training.subsets import Subset

type Mask = NDArray[np.bool_]


class Side(NamedTuple):
    name: str
    model: Model
    # The table as this model reads it.
    examples: Examples
    was_fitted: Mask | None


def run(order: Order, task: CompareTask, reporter: Reporter) -> None:
    sides = []
    for own in map(Stored, order.models):
        examples = own.read(order.input, task.options, order.limits)
        check_named_columns(examples, task.options)
        sides.append(Side(own.name, own.model, examples, own.was_fitted_on(examples)))
        if task.new_rows_only and own.row_hashes is None:
            raise InputError(f"the rows of {own.name} are not known; leave out new_rows_only")
    rows = usable_rows(*(side.examples for side in sides))
    for side in sides if task.new_rows_only else ():
        rows &= ~np.asarray(side.was_fitted)
    if not rows.any():
        raise InputError("no row with a target is left to score; give rows that are new to both")
    reporter.send(Message(update=Update(comparison=compare(sides, rows)), is_last=True))


def usable_rows(first: Examples, second: Examples) -> Mask:
    """Those that have a target and a weight under both readings of one table."""
    if len(first.targets) != len(second.targets):
        raise InputError("the two versions find different rows in the table; set its read options")
    counts = np.zeros(len(first.targets), np.int8)
    for examples in (first, second):
        counts[Subset.weighing_anything(examples).positions()] += 1
    return np.asarray(counts == 2)


def compare(sides: Sequence[Side], rows: Mask) -> Comparison:
    positions = np.flatnonzero(rows)
    measured = [
        measure(side.model, Subset(Subset.weighing_anything(side.examples).examples, positions))
        for side in sides
    ]
    scores = [
        Scores(
            model=side.name,
            fitted_rows=None if side.was_fitted is None else int(side.was_fitted[rows].sum()),
            metrics=own.metrics,
        )
        for side, own in zip(sides, measured, strict=True)
    ]
    return Comparison(rows=len(positions), models=scores, error_ratio=error_ratio(*measured))
