"""Slow, plain NumPy twins of what the C library does."""

from itertools import pairwise

import numpy as np
import pandas as pd


def each_tree(model, part=0):
    """The arrays of each tree, with `values` and `sets` spread out to one per node."""
    arrays, leaves = model.parts[part].trees.arrays, model.parts[part].leaves
    values = np.zeros((len(arrays["left"]), leaves.width), np.float32)
    values[arrays["left"] < 0] = leaves.dense().values
    has_set = model.columns.is_kind("category")[arrays["feature"]] & (arrays["left"] >= 0)
    sets = np.full(len(values), None)
    bits = np.unpackbits(arrays["sets"], axis=1, bitorder="little")
    for node, own in zip(has_set.nonzero()[0], bits, strict=True):
        sets[node] = own[:255].nonzero()[0]
    by_node = {**arrays, "values": values, "sets": sets}
    bounds = by_node.pop("first_node")
    for start, stop in pairwise(bounds):
        yield {name: array[start:stop] for name, array in by_node.items()}


def derived(model, X):
    """The columns that the trees split on, from an encoded matrix."""
    arrays, columns = model.columns.arrays, []
    tables = np.split(arrays["tables"], arrays["table_start"][1:-1])
    for input_, kind, table in zip(
        arrays["column_input"], arrays["column_kind"], tables, strict=True
    ):
        values = X[:, input_].astype(np.float64)
        if kind == 2:
            values = table[np.fmin(values, len(table) - 1).astype(int)]
        elif kind > 2:
            instants = pd.to_datetime(values, unit="s")
            parts = [values % 86_400, instants.day_of_week + 1, instants.day, instants.month]
            skips_leap_day = (instants.month > 2) & ~instants.is_leap_year
            values = [*parts, instants.day_of_year + skips_leap_day][kind - 3]
        columns.append(np.asarray(values, np.float64))
    return np.column_stack(columns)


def node_goes_left(tree, node, X):
    column, codes = X[:, tree["feature"][node]], tree["sets"][node]
    if codes is None:
        return goes_left(column, tree["threshold"][node], tree["missing_left"][node])
    return np.where(column < 255, np.isin(column, codes), bool(tree["missing_left"][node]))


def goes_left(column, threshold, missing_left):
    return np.where(np.isnan(column), bool(missing_left), column.astype(np.float64) <= threshold)


def rows_by_node(tree, X):
    rows = {0: np.arange(len(X))}
    for node, left in enumerate(tree["left"]):
        if left >= 0:
            is_left = node_goes_left(tree, node, X[rows[node]])
            rows[left], rows[left + 1] = rows[node][is_left], rows[node][~is_left]
    return rows


def tree_values(tree, X):
    values = np.zeros((len(X), tree["values"].shape[1]), np.float32)
    for node, rows in rows_by_node(tree, X).items():
        if tree["left"][node] < 0:
            values[rows] = tree["values"][node]
    return values


def answers(model, *sums_by_part, linear=0):
    scores = np.tile(model.output_map.offset, (len(sums_by_part[0]), 1)) + linear
    for part, sums in zip(model.parts, sums_by_part, strict=True):
        sums = sums.astype(np.float64)
        scores[:, part.outputs] += sums @ part.scale if part.scale.ndim == 2 else sums * part.scale
    start = 0
    for kind, size in model.output_map.links:
        own = scores[:, start : start + size]
        if kind == "logistic":
            own[:] = 1 / (1 + np.exp(-own))
        elif kind == "softmax":
            own[:] = np.exp(own - own.max(axis=1, keepdims=True))
            own /= own.sum(axis=1, keepdims=True)
        elif kind != "identity":
            own[:] = np.exp(own) if kind == "exp" else np.sort(own, axis=1)
        start += size
    return scores if model.output_map.bounds is None else scores.clip(*model.output_map.bounds)


def predict(model, X):
    linear = 0
    if term := model.output_map.linear:
        low, centre, high = term.ranges.T
        linear = np.nan_to_num(X[:, term.inputs].clip(low, high) - centre) @ term.weights
        linear = linear.clip(*term.limits)
    X = derived(model, X)
    sums_by_part = [np.zeros((len(X), part.leaves.width), np.float32) for part in model.parts]
    for part, sums in enumerate(sums_by_part):
        for tree in each_tree(model, part):
            sums += tree_values(tree, X)
    return answers(model, *sums_by_part, linear=linear)


def gradients_and_hessians(model, sums, targets):
    """`targets` has a column per output: the numbers, or 0/1 for each label or class."""
    predicted = answers(model, sums)
    if model.schema.task == "regression":
        return (predicted - targets) / model.parts[0].scale, np.ones_like(predicted)
    learned = slice(-sums.shape[1], None)
    return (predicted - targets)[:, learned], (predicted * (1 - predicted))[:, learned]


def shrunk(sums, alpha):
    return np.sign(sums) * np.maximum(np.abs(sums) - alpha, 0)


def gains(sides, gradients, hessians, alpha, lam):
    """The gain of each way, a row of `sides`, to part the rows."""

    def score(chosen):
        chosen = chosen.astype(np.float64)
        return (shrunk(chosen @ gradients, alpha) ** 2 / (chosen @ hessians + lam)).sum(axis=-1)

    return score(sides) + score(~sides) - score(np.ones(len(gradients), bool))


def every_split(X, min_rows):
    sides = np.array(
        [
            goes_left(column, threshold, missing_left)
            for column in X.T
            for threshold in np.unique(np.append(column[~np.isnan(column)], np.inf))
            for missing_left in (False, True)
        ]
    )
    left_rows = sides.sum(axis=1)
    return sides[(left_rows >= min_rows) & (len(X) - left_rows >= min_rows)]
