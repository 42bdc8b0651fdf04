"""Foreign trees in our own layout: siblings side by side, and sets of at most 255 codes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.columns import MAX_SET_CATEGORIES, Column, ColumnKind
from manyleaf.core.trees import NODE_ARRAYS, SET_BYTES, Trees
from manyleaf.model.imports.foreign import Tree, refusal

type Ints = NDArray[np.int64]

_LARGEST_CODE = 1 << 22
# As a code, this is a missing value.
_NO_CODE = MAX_SET_CATEGORIES


def flattened(
    trees: Sequence[Tree],
    places: Ints,
    codes: Mapping[int, Ints],
    code_kind: ColumnKind,
    columns: list[Column],
) -> tuple[Trees, Floats]:
    """The trees and their leaves' values. The columns that their sets need join `columns`.

    `places` has our position of each foreign feature. For one with named categories, `codes` has
    the foreign code of each of ours, or -1. Any other feature's codes are read as `code_kind`.
    """
    sizes = [len(tree.left) for tree in trees]
    starts, owner = np.cumsum([0, *sizes]), np.arange(len(trees)).repeat(sizes)

    def joined(name: str) -> NDArray[Any]:
        arrays = [getattr(tree, name) for tree in trees]
        if list(map(len, arrays)) != sizes:
            raise ValueError(f"a tree's {name} is not as long as its other arrays")
        return np.concatenate(arrays)

    left, feature = joined("left"), joined("feature").astype(np.int64)
    children = np.column_stack([left, joined("right")]).astype(np.int64)
    if not ((children >= 0) & (children < np.array(sizes)[owner, None]))[left >= 0].all():
        raise ValueError("a child is outside its tree")
    children += starts[owner, None]
    order = _by_level(starts[:-1], children, left >= 0)
    order = order[np.argsort(owner[order], kind="stable")]
    is_split, position = left[order] >= 0, np.zeros(len(left), np.int64)
    position[order] = np.arange(len(order))
    first_node = owner[order].searchsorted(np.arange(len(trees) + 1))
    if (feature[order][is_split] < 0).any():
        raise ValueError("a feature's number is negative")

    splits = order[is_split]
    arrays = {name: np.zeros(len(order), dtype) for name, dtype in NODE_ARRAYS.items()}
    arrays["left"][:] = arrays["feature"][:] = -1
    arrays["left"][is_split] = position[children[splits, 0]] - first_node[owner[splits]]
    arrays["feature"][is_split] = places[feature[splits]]
    arrays["threshold"][is_split] = joined("threshold")[splits]
    arrays["missing_left"][is_split] = joined("missing_left")[splits] > 0
    arrays["cover"][:] = joined("cover")[order]

    sets = {
        start + node: own
        for start, tree in zip(starts, trees, strict=False)
        for node, own in tree.sets.items()
    }
    by_feature = defaultdict(list)
    has_set = np.isin(splits, np.array(list(sets), np.int64))
    for node in splits[has_set].tolist():
        by_feature[int(feature[node])].append(node)
    comparisons = splits[~has_set]
    for compared in np.intersect1d(feature[comparisons], list(codes)).tolist():
        # The trees compare these categories' codes. A missing one is below or above them all.
        at = position[comparisons[feature[comparisons] == compared]]
        table = np.append(codes[compared], -1)
        arrays["feature"][at] = len(columns) + arrays["missing_left"][at].astype(np.int32)
        arrays["threshold"][at] = arrays["threshold"][at].clip(-1, len(table))
        for gap in (len(table) + 1, -1):
            columns.append(Column(int(places[compared]), "lookup", np.where(table < 0, gap, table)))
    bits = {}
    for own, nodes in by_feature.items():
        found = _set_columns(
            [sets[node] for node in nodes], int(places[own]), codes.get(own), code_kind, columns
        )
        for node, (column, members) in zip(position[nodes], found, strict=True):
            arrays["feature"][node], arrays["threshold"][node], bits[node] = column, 0, members
    arrays["sets"] = np.array([bits[node] for node in sorted(bits)], np.uint8).reshape(
        -1, SET_BYTES
    )
    arrays["first_node"] = first_node.astype(np.int32)
    return Trees(arrays), joined("values")[order[~is_split]]


def _by_level(roots: Ints, children: Ints, is_split: NDArray[np.bool_]) -> Ints:
    levels, count = [roots], len(roots)
    while len(level := children[levels[-1][is_split[levels[-1]]]].ravel()):
        levels.append(level)
        if (count := count + len(level)) > len(children):
            break
    order = np.concatenate(levels)
    if np.bincount(order).max() > 1:
        raise ValueError("a node has two parents")
    return order


def _set_columns(
    sets: Sequence[Ints],
    place: int,
    codes: Ints | None,
    code_kind: ColumnKind,
    columns: list[Column],
) -> list[tuple[int, NDArray[np.uint8]]]:
    """Each set's column and bits. A column's table sorts the codes into classes that its sets do
    not part, and a new column begins when there would be too many."""
    used = np.unique(np.concatenate([np.zeros(1, np.int64), *sets]))
    if used[0] < 0 or used[-1] >= _LARGEST_CODE:
        raise refusal(f"a category's code over {_LARGEST_CODE:,}", "number the categories from 0")
    # A table's last entry serves all that lies outside it: a gap among names, or any other code.
    kind: ColumnKind = code_kind if codes is None else "category"
    codes = np.arange(used[-1] + 2) if codes is None else np.append(codes, -1)
    # The place after the used codes stands for all the others.
    spots = np.where(np.isin(codes, used), used.searchsorted(codes), len(used))
    runs: list[tuple[Ints, list[Ints]]] = []
    for members in (used.searchsorted(own) for own in sets):
        if len(used) < MAX_SET_CATEGORIES:
            runs = runs or [(np.arange(len(used) + 1), [])]
        else:
            is_member = np.bincount(members, minlength=len(used) + 1) > 0
            finer = np.unique(2 * runs[-1][0] + is_member, return_inverse=True)[1] if runs else None
            if finer is None or finer.max() >= MAX_SET_CATEGORIES:
                runs.append((is_member.astype(np.int64), []))
            else:
                runs[-1] = finer, runs[-1][1]
        runs[-1][1].append(members)
    found = []
    for classes, own in runs:
        table = np.where(codes < 0, _NO_CODE, classes[spots])
        for members in own:
            is_left = np.bincount(classes[members], minlength=8 * SET_BYTES) > 0
            found.append((len(columns), np.packbits(is_left, bitorder="little")))
        columns.append(Column(place, kind, table.astype(np.float32)))
    return found
