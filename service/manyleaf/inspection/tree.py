"""One tree in words, laid out for drawing from left to right."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from manyleaf.core.columns import Column
from manyleaf.core.forest import Part
from manyleaf.errors import InputError
from manyleaf.model.model import Model, model_of
from manyleaf.model.splits import splits_of
from manyleaf.tables.decoding import text_of
from manyleaf.tables.schema import Feature

DEPTH, MOST_DEPTH = 4, 10
_CATEGORIES_NAMED = 3


class Node(BaseModel):
    parent: int | None = Field(description="A position in `nodes`. A parent's yes comes first.")
    depth: int
    place: float = Field(description="The ends are at 0, 1, 2 and so on, and a split between.")
    share: float = Field(description="Of the rows that the tree was grown on.")
    question: str | None = Field(description="Null at an end.")
    leaves: int = Field(description="An end that has several stands for their weighted mean.")
    values: list[float] | None = Field(description="What an end adds to the raw scores.")


class Tree(BaseModel):
    number: int = Field(description="From 1, among all the model's trees.")
    trees: int
    round: int
    outputs: list[str] = Field(description="Those that the tree adds to.")
    nodes: list[Node]


def describe_tree(model: Any, number: int = 1, max_depth: int = DEPTH) -> Tree:
    model = model_of(model)
    if not hasattr(number, "__index__") or not 1 <= number <= model.n_trees:
        raise InputError(
            f"there is no tree {number!r:.40}; the model has {model.n_trees:,}, from 1"
        )
    if not hasattr(max_depth, "__index__") or not 1 <= max_depth <= MOST_DEPTH:
        raise InputError(f"max_depth is {max_depth!r:.40}; give 1 to {MOST_DEPTH}")
    index = number - 1
    for part in model.parts:
        if index < len(part.trees):
            break
        index -= len(part.trees)
    return Tree(
        number=number,
        trees=model.n_trees,
        round=part.first_round + index + 1,
        outputs=[model.schema.outputs[output] for output in part.outputs],
        nodes=_Layout(model, part, index, max_depth).nodes,
    )


class _Layout:
    def __init__(self, model: Model, part: Part, index: int, max_depth: int) -> None:
        self._model, self._scale, self._max_depth = model, part.scale, max_depth
        (tree,) = part.trees.cut([index, index + 1], model.columns)
        self._arrays = arrays = tree.arrays
        self._splits = {split.node: split for split in splits_of(model, tree)}
        left, self._cover = arrays["left"], arrays["cover"].astype(np.float64).clip(1e-30)
        leaves = part.leaves.between(*part.trees.first_leaves()[index : index + 2]).dense()
        self._means, self._leaves = np.zeros((len(left), leaves.width)), np.ones(len(left), int)
        self._means[left < 0] = leaves.values
        for node in np.flatnonzero(left >= 0)[::-1]:
            pair = slice(left[node], left[node] + 2)
            self._means[node] = self._cover[pair] @ self._means[pair] / self._cover[pair].sum()
            self._leaves[node] = self._leaves[pair].sum()
        self._ends = 0
        self.nodes: list[Node] = []
        self._visit(0, None, 0)

    def _visit(self, node: int, parent: int | None, depth: int) -> float:
        left, position = int(self._arrays["left"][node]), len(self.nodes)
        own = Node(
            parent=parent,
            depth=depth,
            place=self._ends,
            share=self._cover[node] / self._cover[0],
            question=None,
            leaves=int(self._leaves[node]),
            values=None,
        )
        self.nodes.append(own)
        if left < 0 or depth == self._max_depth:
            mean, scale = self._means[node], self._scale
            own.values = (mean @ scale if scale.ndim == 2 else mean * scale).tolist()
            self._ends += 1
        else:
            own.question = self._question(node)
            own.place = sum(self._visit(left + side, position, depth + 1) for side in (0, 1)) / 2
        return own.place

    def _question(self, node: int) -> str:
        _, column, threshold, takes_missing, codes_left = self._splits[node]
        feature = self._model.schema.features[column.input]
        if codes_left is None:
            question = _comparison(feature, column, threshold, self._digits(column, threshold))
        else:
            question = _membership(feature, codes_left)
        profile = self._model.profile
        has_gaps = profile is None or profile.features.counts[column.input, -1]
        return f"{question}, or missing" if takes_missing and has_gaps else question

    def _digits(self, column: Column, threshold: float) -> int:
        """Enough to place the threshold among the feature's values."""
        spread = self._model.profile.spreads[column.input] if self._model.profile else 0
        if not (spread > 0 and np.isfinite(threshold)):
            return 7
        return int(np.clip(np.log10(abs(threshold) + spread) - np.log10(spread) + 4, 4, 17))


def _membership(feature: Feature, is_member: Any) -> str:
    codes = np.flatnonzero(is_member)
    names = ", ".join(text_of(feature, code) for code in codes[:_CATEGORIES_NAMED].tolist())
    rest = len(codes) - _CATEGORIES_NAMED
    return f"{feature.name} is {names or 'no category'}{f' or {rest:,} more' if rest > 0 else ''}"


def _comparison(feature: Feature, column: Column, threshold: float, digits: int) -> str:
    if threshold == np.inf:
        return f"{feature.name} is present"
    if column.kind == "time_of_day":
        time = text_of(Feature(name=feature.name, kind="time"), threshold)
        return f"time of {feature.name} ≤ {time}"
    if column.kind != "number":
        return f"{column.kind.replace('_', ' ')} of {feature.name} ≤ {np.floor(threshold):g}"
    if feature.kind == "boolean" and 0 <= threshold < 1:
        return f"{feature.name} is false"
    return f"{feature.name} ≤ {text_of(feature, threshold, digits)}"
