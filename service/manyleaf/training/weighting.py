"""Weights that follow from the classes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.examples import Examples
from manyleaf.tables.schema import Label, Schema, label_text
from manyleaf.training.plan import by_name
from manyleaf.training.subsets import Subset


def class_weights(
    schema: Schema, training: Subset, given: str | dict[str, float]
) -> list[NDArray[np.float64]]:
    """Each target's classes' weights. A mapping's keys are `class` or `target=class`."""
    if isinstance(given, str):
        sizes = map(
            training.class_sizes,
            range(len(schema.targets)),
            (len(t.classes) for t in schema.targets),
            strict=True,
        )
        return [
            own.sum() / np.count_nonzero(own) / np.where(own > 0, own, own.max() or 1)
            for own in sizes
        ]
    plain = [[_spellings(label) for label in target.classes] for target in schema.targets]
    keys = [
        [[f"{target.name}={text}" for text in texts] + texts for texts in own]
        for target, own in zip(schema.targets, plain, strict=True)
    ]
    by_name(
        "class_weight", given, [key for own in keys for some in own for key in some], "class", 1.0
    )
    return [
        np.array([next((given[k] for k in some if k in given), 1.0) for some in own])
        for own in keys
    ]


def _spellings(label: Label) -> list[str]:
    """1, 1.0 and True are one key to a Python caller."""
    is_whole = not isinstance(label, str) and label == int(label)
    return [
        label_text(label),
        *([str(label), str(label).upper()] if isinstance(label, bool) else []),
        *([str(int(label)), str(float(label))] if is_whole else []),
    ]


def with_class_weights(examples: Examples, weights: list[NDArray[np.float64]]) -> Examples:
    cells = np.column_stack(
        [own[column] for own, column in zip(weights, examples.targets.T, strict=True)]
    )
    if len(weights) == 1:
        return replace(examples, weights=_times(examples.weights, cells[:, 0]))
    return replace(examples, cell_weights=_times(examples.cell_weights, cells))


def majority_rates(subset: Subset, fraction: float) -> NDArray[np.float32]:
    """Each row's chance of being drawn. The majority has every target's commonest class."""
    targets, known = subset.targets(), subset.known()
    is_common = targets == [
        subset.class_sizes(index, 0).argmax() for index in range(targets.shape[1])
    ]
    is_majority = (is_common if known is None else is_common | ~known).all(axis=1)
    return np.where(is_majority, fraction, 1).astype(np.float32)


def _times(weights: NDArray[Any] | None, factors: NDArray[Any]) -> NDArray[Any]:
    return factors if weights is None else np.asarray(weights * factors)
