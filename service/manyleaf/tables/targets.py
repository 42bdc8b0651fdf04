"""Target columns: the task they imply, their classes, and their numeric form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables import spill
from manyleaf.tables.columns import Column, Values
from manyleaf.tables.dictionary import Dictionary
from manyleaf.tables.labels import classes_of, read_labels
from manyleaf.tables.limits import Limits
from manyleaf.tables.matrix import float_type
from manyleaf.tables.messages import PlacedError, error_at, show, show_some
from manyleaf.tables.schema import Label, Schema, Target, Task, label_text

# "classification" leaves the choice between multiclass and multilabel to the data.
type Goal = Task | Literal["classification"] | None

# These nearly always show that a target is a measurement.
_FIRST_ROWS = 100
_CLASSES_REMEDY = "set task to multiclass if these are classes"


class Answers(NamedTuple):
    """The `targets` and `known` of Examples."""

    values: NDArray[Any]
    known: NDArray[np.bool_] | None


class LearnedTargets(NamedTuple):
    task: Task
    targets: tuple[Target, ...]
    answers: Answers


def learn_targets(columns: Sequence[Column], goal: Goal, limits: Limits) -> LearnedTargets:
    """Settles the task and each target's classes."""
    limits.check("max_outputs", len(columns), "the targets have")
    task = goal or infer_goal(columns)
    if task == "regression":
        answers = _measurements(columns)
        targets = tuple(Target(name=column.name, unit=column.unit) for column in columns)
        if answers.known is not None and not (filled := answers.known.any(axis=0)).all():
            raise _no_values(columns[int(filled.argmin())])
        return LearnedTargets(task, targets, answers)
    labels = [read_labels(column) for column in columns]
    classes = _with_unseen_halves(list(map(classes_of, columns, labels, strict=True)))
    if task == "classification":
        binary = len(classes) > 1 and all(len(found) == 2 for found in classes)
        task = "multilabel" if binary else "multiclass"
    for column, found in zip(columns, classes, strict=True):
        _check_class_count(column, found, task)
    if task == "multiclass":
        limits.check("max_outputs", sum(map(len, classes)), "the targets' classes make")
    targets = tuple(Target(name=c.name, classes=k) for c, k in zip(columns, classes, strict=True))
    return LearnedTargets(task, targets, _class_positions(columns, labels, targets))


def encode_targets(
    columns: Sequence[Column], schema: Schema, *, allows_unseen: bool = False
) -> Answers:
    """Validation targets, by the classes of training. An unseen class comes after those."""
    if schema.task == "regression":
        pairs = zip(columns, schema.targets, strict=True)
        answers = _measurements([replace(c, trained_unit=target.unit) for c, target in pairs])
    else:
        labels = [
            read_labels(column, as_text=isinstance(target.classes[0], str))
            for column, target in zip(columns, schema.targets, strict=True)
        ]
        answers = _class_positions(columns, labels, schema.targets, allows_unseen)
    if answers.known is not None and not answers.known.any():
        raise _no_values(columns[0])
    return answers


def _measurements(columns: Sequence[Column]) -> Answers:
    shape, dtype = (len(columns[0]), len(columns)), float_type(columns)
    spills = columns[0].conventions.origin != "python" and spill.is_large(shape, dtype)
    values = spill.on_disk(shape, dtype) if spills else np.empty(shape, dtype, order="F")

    def read(index: int) -> None:
        values[:, index] = columns[index].amounts()

    columns[0].conventions.each(len(columns), read, shape[0])
    known = np.isfinite(values)
    if known.all():
        return Answers(values, None)
    if np.isinf(values).any():
        row, index = np.argwhere(np.isinf(values))[0].tolist()
        problem = f"the target is {show(values[row, index])}; correct it or empty it"
        raise error_at(row, columns[index].name, problem)
    values[~known] = 0
    return Answers(values, known)


def _class_positions(
    columns: Sequence[Column],
    labels: Sequence[Values],
    targets: Sequence[Target],
    allows_unseen: bool = False,
) -> Answers:
    shape = len(columns[0]), len(columns)
    most = max(len(target.classes) for target in targets)
    positions = np.empty(shape, np.min_scalar_type(most), order="F")
    known = None
    for index, (column, found, target) in enumerate(zip(columns, labels, targets, strict=True)):
        dictionary = Dictionary(list(map(label_text, target.classes)))
        codes = np.array([dictionary[label] for label in found.distinct], np.float64)
        absent = np.array([label is None for label in found.distinct])
        if (strange := np.isnan(codes) & ~absent).any() and not allows_unseen:
            row = int(strange[found.places].argmax())
            problem = (
                f"{show(found.distinct[found.places[row]])} is not a class of the training rows"
            )
            raise error_at(row, column.name, f"{problem}; use one of {show_some(target.classes)}")
        codes[strange] = len(target.classes)
        positions[:, index] = np.where(absent, 0, codes).astype(positions.dtype)[found.places]
        if absent.any() and (gaps := absent[found.places]).any():
            known = np.ones(shape, bool, order="F") if known is None else known
            known[:, index] = ~gaps
    return Answers(positions, known)


def infer_goal(columns: Sequence[Column]) -> Literal["regression", "classification"]:
    sorts = columns[0].conventions.each(len(columns), lambda index: _sort_of(columns[index]))
    example = {sort: columns[sorts.index(sort)].name for sort in set(sorts)}
    if "text" in example and "measured" in example:
        raise InputError(
            f"target {show(example['text'])} holds classes, but {show(example['measured'])} holds "
            "numbers to regress; train a model for each, or set task to multiclass"
        )
    if "measured" in example:
        return "regression"
    if "text" in example:
        return "classification"
    if "constant" not in example:
        return "classification"
    # A constant is a label only if its other value can be told.
    pairs = _with_unseen_halves([classes_of(column, read_labels(column)) for column in columns])
    return "classification" if all(len(pair) == 2 for pair in pairs) else "regression"


def _sort_of(column: Column) -> Literal["text", "measured", "two-valued", "constant"]:
    if column.storage == "number" and len(column) > _FIRST_ROWS:
        first = Column(column.name, column.cells[:_FIRST_ROWS], column.conventions).read("number")
        if len(np.unique(first[first == first])) > 2:
            return "measured"
    try:
        kind, values = column.infer()
    except PlacedError as error:
        problem = error.problem.replace("categories, say so in kinds", "classes, set task")
        raise error_at(error.row and error.row - 1, error.column, problem) from None
    if kind in ("date", "time"):
        remedy = (
            "give a number such as days from a start"
            if kind == "date"
            else "set task to regression to learn their seconds"
        )
        problem = f"the target holds {kind}s; {remedy}"
        raise error_at(None, column.name, f"{problem}, or {_CLASSES_REMEDY}")
    if values is None:
        units = column.text.quantities.apparent_units()
        if units and column.text.quantities.suffix:
            return "measured"
        if units and column.text.has_many_values():
            problem = f"the target seems to be numbers with units ({show_some(units)})"
            remedy = f"write numbers in one unit, or {_CLASSES_REMEDY}"
            raise error_at(None, column.name, f"{problem}; {remedy}")
        if column.text.is_identifier():
            problem = f"nearly every row has its own text, such as {show(column.text.words[0])}"
            raise error_at(None, column.name, f"{problem}; write numbers, or {_CLASSES_REMEDY}")
        return "text"
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(low):
        raise _no_values(column)
    if low == high:
        return "constant"
    return "measured" if ((values > low) & (values < high)).any() else "two-valued"


def _with_unseen_halves(classes: list[tuple[Label, ...]]) -> list[tuple[Label, ...]]:
    """Gives a label that shows one value its other one: from the other labels, or from 0 and 1."""
    pairs = dict.fromkeys(found for found in classes if len(found) == 2)

    def completed(only: Label) -> tuple[Label, ...]:
        cast = type(only)
        fallback = (cast(0), cast(1)) if only in (0, 1) else (only,)
        return next((pair for pair in pairs if only in pair and type(pair[0]) is cast), fallback)

    return [completed(found[0]) if len(found) == 1 else found for found in classes]


def _check_class_count(column: Column, classes: tuple[Label, ...], task: Task) -> None:
    if not classes:
        raise _no_values(column)
    if len(classes) == 1:
        problem = f"there is only one class, {show(classes[0])}; add rows of another class"
        raise error_at(None, column.name, problem)
    if task == "multilabel" and len(classes) > 2:
        problem = f"a label has two values, but this has {show_some(classes)}; use multiclass"
        raise error_at(None, column.name, problem)


def _no_values(column: Column) -> PlacedError:
    return error_at(None, column.name, "the target has no values; fill it or leave it out")
