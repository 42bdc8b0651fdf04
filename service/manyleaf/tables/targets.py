"""Target columns: the task they imply, their classes, and their numeric form."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column, column_from_cells, kind_of
from manyleaf.tables.features import stack
from manyleaf.tables.limits import MAX_CLASSES, MAX_FRACTIONAL_CLASSES, MAX_OUTPUTS
from manyleaf.tables.messages import PlacedError, error_at, show, show_some
from manyleaf.tables.schema import Feature, Label, Schema, Target, Task
from manyleaf.tables.text_targets import CLASSES_REMEDY, check_plausible_classes

# "classification" leaves the choice between multiclass and multilabel to the data.
Goal = Task | Literal["classification"] | None


def check_target_count(width: int) -> None:
    if width == 0:
        raise InputError("there are no targets; name at least one column to predict")
    if width > MAX_OUTPUTS:
        raise InputError(f"{width:,} targets are over the limit of {MAX_OUTPUTS:,}; use fewer")


def learn_schema(features: tuple[Feature, ...], columns: Sequence[Column], goal: Goal) -> Schema:
    """Settles the task and each target's classes."""
    for column in columns:
        _check_complete(column)
    task = goal or _infer_goal(columns)
    classes: list[tuple[Label, ...]] = [()] * len(columns)
    if task != "regression":
        classes = _with_unseen_halves([_classes(column) for column in columns])
        if task == "classification":
            labels = len(classes) > 1 and all(len(found) == 2 for found in classes)
            task = "multilabel" if labels else "multiclass"
        for column, found in zip(columns, classes, strict=True):
            _check_class_count(column.name, found, task)
    try:
        targets = tuple(
            Target(name=column.name, classes=found)
            for column, found in zip(columns, classes, strict=True)
        )
        return Schema(task=task, features=features, targets=targets)
    except ValidationError as error:
        reason = error.errors()[-1]["msg"].removeprefix("Value error, ")
        raise InputError(f"the targets cannot be used as they are: {reason}") from None


def encode_targets(columns: Sequence[Column], schema: Schema) -> NDArray[Any]:
    """(rows, targets): floats for regression, else positions in each target's classes."""
    for column in columns:
        _check_complete(column)
    rows = len(columns[0].values)
    if schema.task == "regression":
        remedy = "correct the cell, or classify this target instead"
        return stack([column.numbers(remedy) for column in columns], rows)
    most = max(len(target.classes) for target in schema.targets)
    positions = np.empty((rows, len(columns)), np.min_scalar_type(most), order="F")
    for index, (column, target) in enumerate(zip(columns, schema.targets, strict=True)):
        positions[:, index] = _class_positions(_as_labels(column), target.classes)
    return positions


def _check_complete(column: Column) -> None:
    absent = column.missing()
    if column.kind == "text":
        absent |= column.values == ""
    if absent.any():
        if absent.all():
            raise error_at(None, column.name, "the target has no values; fill it or leave it out")
        problem = "the target is missing; fill it in or remove the row"
        raise error_at(int(absent.argmax()), column.name, problem)
    if column.values.dtype.kind == "f" and (infinite := np.isinf(column.values)).any():
        index = int(infinite.argmax())
        problem = f"the target is {show(column.cell(index))}; correct it or remove the row"
        raise error_at(index, column.name, problem)


def _infer_goal(columns: Sequence[Column]) -> Literal["regression", "classification"]:
    for column in columns:
        if column.kind == "other":
            raise _odd_cell(column, f"correct it, {CLASSES_REMEDY}")
        if column.kind == "text":
            check_plausible_classes(column)
    text = next((c for c in columns if c.kind == "text"), None)
    numeric = [c for c in columns if c.kind == "number"]
    measured = next((c for c in numeric if not _at_most_two_values(c.values)), None)
    if text and measured:
        raise InputError(
            f"target {show(text.name)} holds classes, such as {show(text.cell(0))}, but "
            f"{show(measured.name)} holds numbers to regress; train a model for each, "
            "or set task to multiclass"
        )
    if text:
        return "classification"
    if measured:
        return "regression"
    # A constant is a label only if its other value can be told.
    pairs = _with_unseen_halves([_classes(column) for column in columns])
    return "classification" if all(len(pair) == 2 for pair in pairs) else "regression"


def _at_most_two_values(values: NDArray[Any]) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def _as_labels(column: Column) -> Column:
    if column.spelling is not None:
        return Column(column.name, "text", column.spelling)
    if column.kind == "other":
        raise _odd_cell(column, "classes must be all text, all numbers or all booleans")
    return column


def _odd_cell(column: Column, remedy: str) -> PlacedError:
    """The error for the first cell that is unlike most of a mixed column."""
    kinds = list(map(kind_of, column.values))
    usual = Counter(kinds).most_common(1)[0][0]
    index = next(i for i, kind in enumerate(kinds) if kind != usual or kind == "other")
    expected = "a number, a boolean or text" if usual == "other" else f"{usual} like the rest"
    article = "a " if usual in ("number", "boolean") else ""
    problem = f"{show(column.cell(index))} is not {article}{expected}; {remedy}"
    return error_at(index, column.name, problem)


def _classes(column: Column) -> tuple[Label, ...]:
    column = _as_labels(column)
    values = column.values
    if column.kind == "text":
        distinct = np.array(sorted(map(str, set(values))), object)
    elif _at_most_two_values(values):
        distinct = np.unique([values.min(), values.max()])
    else:
        distinct = np.unique(values)
    fractional = distinct.dtype.kind == "f" and bool((distinct % 1).any())
    limit = MAX_FRACTIONAL_CLASSES if fractional else MAX_CLASSES
    if len(distinct) > limit:
        raise error_at(
            None,
            column.name,
            f"{len(distinct):,} distinct values are over the limit of {limit:,} "
            f"{'fractional ' if fractional else ''}classes; "
            "use regression for a continuous target, or merge rare classes",
        )
    return tuple(distinct.tolist())


def _with_unseen_halves(classes: list[tuple[Label, ...]]) -> list[tuple[Label, ...]]:
    """Gives a label that shows one value its other one: from the other labels, or from 0 and 1."""
    pairs = dict.fromkeys(found for found in classes if len(found) == 2)

    def completed(only: Label) -> tuple[Label, ...]:
        cast = type(only)
        fallback = (cast(0), cast(1)) if only in (0, 1) else (only,)
        return next((pair for pair in pairs if only in pair and type(pair[0]) is cast), fallback)

    return [completed(found[0]) if len(found) == 1 else found for found in classes]


def _check_class_count(name: str, classes: tuple[Label, ...], task: Task) -> None:
    if len(classes) == 1:
        problem = f"there is only one class, {show(classes[0])}; add rows of another class"
        raise error_at(None, name, problem)
    if task == "multilabel" and len(classes) > 2:
        problem = f"a label has two values, but this has {show_some(classes)}; use multiclass"
        raise error_at(None, name, problem)


def _class_positions(column: Column, classes: tuple[Label, ...]) -> NDArray[Any]:
    values = column.values
    known = column_from_cells(column.name, classes)
    positions: NDArray[Any]
    if len(classes) == 2 and "text" not in (column.kind, known.kind):
        positions = values == known.values[1]
        unseen = ~positions & (values != known.values[0])
    else:
        # Python compares numbers of any two types exactly, where NumPy would go through floats.
        lookup = {label: position for position, label in enumerate(classes)}
        distinct, inverse = (
            (values, slice(None))
            if column.kind == "text"
            else np.unique(values, return_inverse=True)
        )
        positions = np.array(list(map(lookup.get, distinct.tolist())), np.float64)[inverse]
        unseen = np.isnan(positions)
    if unseen.any():
        index = int(unseen.argmax())
        problem = f"{show(column.cell(index))} is not a class of the training rows"
        raise error_at(index, column.name, f"{problem}; use one of {show_some(classes)}")
    return positions
