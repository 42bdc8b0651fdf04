"""Slow, plain NumPy twins of what the C library does."""

from itertools import pairwise

import numpy as np
import pandas as pd


def each_tree(model):
    """The arrays of each tree, with `values` and `sets` spread out to one per node."""
    arrays = model.trees.arrays
    values = np.zeros((len(arrays["left"]), model.trees.width), np.float32)
    values[arrays["left"] < 0] = arrays["values"]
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


def answers(output_map, sums):
    sums, scale = sums.astype(np.float64), output_map.scale
    scores = output_map.offset + (sums @ scale if scale.ndim == 2 else sums * scale)
    start = 0
    for kind, size in output_map.links:
        part = scores[:, start : start + size]
        if kind == "logistic":
            part[:] = 1 / (1 + np.exp(-part))
        elif kind == "softmax":
            part[:] = np.exp(part - part.max(axis=1, keepdims=True))
            part /= part.sum(axis=1, keepdims=True)
        start += size
    return scores


def predict(model, X):
    X = derived(model, X)
    sums = np.zeros((len(X), model.trees.width), np.float32)
    for tree in each_tree(model):
        sums += tree_values(tree, X)
    return answers(model.output_map, sums)


def gradients_and_hessians(model, sums, targets):
    """`targets` has a column per output: the numbers, or 0/1 for each label or class."""
    predicted = answers(model.output_map, sums)
    if model.schema.task == "regression":
        return (predicted - targets) / model.output_map.scale, np.ones_like(predicted)
    learned = slice(-model.trees.width, None)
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
