"""Which rows are held out, so that they resemble the rows that the model will be asked about."""

import math

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.model.report import HeldOut
from manyleaf.tables.schema import Schema
from manyleaf.training.subsets import Subset

type Mask = NDArray[np.bool_]

_REMEDY = "give a validation set, or turn early_stopping off"


def hold_out(
    schema: Schema, everything: Subset, fraction: float, seed: int
) -> tuple[Subset, Subset, HeldOut]:
    """The rows to fit, the rows held out, and how those were chosen."""
    size = math.ceil(len(everything) * fraction)
    if size >= len(everything):
        raise InputError(
            f"validation_fraction {fraction:g} leaves none of "
            f"{len(everything):,} rows to train on; lower it, or turn early_stopping off"
        )
    examples, random = everything.examples, np.random.default_rng(seed)
    if examples.times is not None:
        return *everything.parted(_latest(everything.take(examples.times), size)), "latest rows"
    if examples.groups is not None:
        is_held = _whole_groups(everything.take(examples.groups), size, random)
        return *everything.parted(is_held), "whole groups"
    if schema.task == "regression":
        is_held = np.zeros(len(everything), bool)
        is_held[random.choice(len(everything), size, replace=False)] = True
        return *everything.parted(is_held), "random"
    is_held = _stratified(_strata(schema, everything), size, random)
    return *everything.parted(is_held), "stratified"


def cross_folds(
    schema: Schema, everything: Subset, count: int, seed: int
) -> list[tuple[Subset, Subset]]:
    """Each row is held out once: with its whole group, or evenly by class. Fewer than `count` come
    back if there are too few groups."""
    random, groups = np.random.default_rng(seed), everything.examples.groups
    if groups is not None:
        codes = np.unique_inverse(everything.take(groups)).inverse_indices
        sizes, loads = np.bincount(codes), np.zeros(count)
        shuffled, folds = random.permutation(len(sizes)), np.empty(len(sizes), np.int64)
        for group in shuffled[(-sizes[shuffled]).argsort(kind="stable")]:
            folds[group] = loads.argmin()
            loads[folds[group]] += sizes[group]
        folds = folds[codes]
    else:
        order, folds = random.permutation(len(everything)), np.empty(len(everything), np.int64)
        if schema.task != "regression":
            order = order[_strata(schema, everything)[order].argsort(kind="stable")]
        folds[order] = np.arange(len(order)) % count
    return [everything.parted(folds == fold) for fold in np.unique(folds)]


def forward_folds(everything: Subset, count: int) -> list[tuple[Subset, Subset]]:
    """Time is cut into one more stretch than `count`. Each is held out from those before it."""
    times, rows = everything.take(np.asarray(everything.examples.times)), everything.positions()
    cuts = np.unique(np.sort(times)[np.arange(count + 1) * len(times) // (count + 1)])
    if len(cuts) <= count:
        raise InputError(f"cv_folds is {count}, but too many rows share a time for that; lower it")
    stretches = cuts.searchsorted(times, side="right") - 1
    return [
        (
            Subset(everything.examples, rows[stretches < own]),
            Subset(everything.examples, rows[stretches == own]),
        )
        for own in range(1, count + 1)
    ]


def _latest(times: NDArray[np.float64], size: int) -> Mask:
    """Rows of one instant stay together, on whichever side comes nearer to the size."""
    cut = np.partition(times, -size)[-size]
    choices: list[Mask] = [
        is_held for is_held in (times >= cut, times > cut) if 0 < is_held.mean() < 1
    ]
    if not choices:
        raise InputError(f"every row has the same time, so none are the latest; {_REMEDY}")
    return min(choices, key=lambda is_held: abs(int(is_held.sum()) - size))


def _whole_groups(groups: NDArray[np.int64], size: int, random: np.random.Generator) -> Mask:
    sizes = np.bincount(groups)
    order = random.permutation(sizes.nonzero()[0])
    if len(order) < 2:
        raise InputError(f"every row is in the same group, so none can be held out; {_REMEDY}")
    # A group of more than the whole share would leave too little to train on, so it comes last.
    order = order[np.maximum(sizes[order], size).argsort(kind="stable")]
    count = 1 + abs(sizes[order[:-1]].cumsum() - size).argmin()
    return np.isin(groups, order[:count])


def _strata(schema: Schema, subset: Subset) -> NDArray[np.int64]:
    """Each row's rarest class or label value, which chance would share out worst."""
    targets, known = subset.targets(), subset.known()
    strata, rarity = np.zeros(len(subset), np.int64), np.full(len(subset), len(subset) + 1)
    most = max(len(target.classes) for target in schema.targets)
    for index, column in enumerate(np.asfortranarray(targets).T):
        counts = np.ones(len(subset), bool) if known is None else known[:, index].copy()
        sizes = np.bincount(column[counts], minlength=most)
        if len(schema.targets) > 1:
            # Only rows outside the commonest class can be told apart by this target.
            counts &= column != sizes.argmax()
        rows = counts.nonzero()[0]
        rows = rows[sizes[column[rows]] < rarity[rows]]
        strata[rows] = 1 + index * most + column[rows].astype(np.int64)
        rarity[rows] = sizes[column[rows]]
    return strata


def _stratified(strata: NDArray[np.int64], size: int, random: np.random.Generator) -> Mask:
    """The same share of each stratum, but never its last row."""
    shuffled = random.permutation(len(strata))
    order = shuffled[strata[shuffled].argsort(kind="stable")]
    counts = np.unique_counts(strata).counts
    sizes = counts.repeat(counts)
    places = np.arange(len(strata)) - (counts.cumsum() - counts).repeat(counts)
    turns = (places + random.random(len(counts)).repeat(counts)) / sizes + (places == sizes - 1)
    is_held = np.zeros(len(strata), bool)
    is_held[order[turns.argsort(kind="stable")[:size]]] = True
    return is_held
