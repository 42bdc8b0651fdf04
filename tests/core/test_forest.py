"""Forests of any shape, as training would never grow them, against a plain walk."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from manyleaf.core.columns import Column, Columns
from manyleaf.core.forest import Forest, OutputMap, Part
from manyleaf.core.leaves import DenseLeaves
from manyleaf.core.library import available_kernels
from manyleaf.core.trees import NODE_ARRAYS, Trees
from tests import naive, problems

FEATURES = 5


def random_trees(random, leaf_counts, thresholds, columns):
    lefts = []
    for leaves in leaf_counts:
        left, open_nodes = [-1], [0]
        lopsided = random.random() < 0.3
        for _ in range(leaves - 1):
            node = open_nodes.pop(-1 if lopsided else random.integers(len(open_nodes)))
            left[node] = len(left)
            open_nodes += [len(left), len(left) + 1]
            left += [-1, -1]
        lefts.append(left)
    left = np.concatenate(lefts)
    arrays = {
        "first_node": np.cumsum([0, *map(len, lefts)]),
        "left": left,
        "feature": np.where(left < 0, -1, random.integers(len(columns), size=len(left))),
        "threshold": random.choice(thresholds, len(left)),
        "missing_left": random.integers(2, size=len(left)),
        "gain": np.zeros(len(left)),
        "cover": np.ones(len(left)),
    }
    set_count = (columns.is_kind("category")[arrays["feature"]] & (left >= 0)).sum()
    arrays["sets"] = random.integers(256, size=(set_count, 32))
    dtypes = {"first_node": np.int32, "sets": np.uint8, **NODE_ARRAYS}
    return Trees({name: arrays[name].astype(dtype) for name, dtype in dtypes.items()})


def random_part(random, trees, outputs, mixes, is_sparse):
    width = len(outputs)
    values = random.normal(size=(trees.first_leaves()[-1], width))
    leaves = DenseLeaves.copied_from(values * (random.random(values.shape) < 0.7))
    scale = random.normal(size=(width, width) if mixes else width) / 9
    return Part(trees, leaves.sparse() if is_sparse else leaves, np.int32(outputs), scale)


def mixed_columns(random):
    """Input 0 holds codes, and input 1 instants."""
    parts = ["time_of_day", "weekday", "day_of_month", "month", "day_of_year"]
    return Columns.of(
        [
            *map(Column, range(FEATURES)),
            *[Column(0, "category")] * 5,
            Column(0, "lookup", random.normal(size=200)),
            *(Column(1, part) for part in parts),
        ]
    )


def random_model(seed, width, mixed=False):
    random = np.random.default_rng(seed)
    spread = random.normal(size=900) ** random.choice([1, 9])
    thresholds = np.r_[spread[: random.choice([3, 900])], 0, np.inf, -np.inf, 1e308, -1e308]
    deep = [256, 257, 900] if seed < 9 else []
    leaf_counts = [1, 2, 16, 17, 64, *deep, *random.integers(1, 65, 270 if seed == 10 else 36)]
    columns = mixed_columns(random) if mixed else Columns.numbers(FEATURES)
    if mixed:
        thresholds = np.r_[thresholds[-9:], 1:32, 59:62, 200, 365, 40_000]
    trees = random_trees(random, leaf_counts, thresholds, columns)
    parts = [random_part(random, trees, range(width), seed % 2, is_sparse=False)]
    links = (("softmax", width // 2), ("logistic", 1), ("identity", width - width // 2 - 1))
    bounds = None
    if mixed:
        runs = trees.cut([0, 9, 9, 20, len(trees)], columns)
        some = [random.permutation(width)[: random.integers(width) + 1] for _ in runs]
        parts = [
            random_part(random, runs[n], some[n], n == 2, n == 3 or seed == 4) for n in range(4)
        ]
        links, bounds = (
            (("sort", width // 2), ("exp", width - width // 2)),
            np.outer([-1, 5.0], [1] * width),
        )
    output_map = OutputMap(
        random.normal(size=width), tuple(link for link in links if link[1]), bounds
    )
    values = np.r_[thresholds, np.nextafter(thresholds, 0), random.normal(size=300)]
    X = random.choice(values, (700, FEATURES))
    if mixed:
        X[:, 0], X[:, 1] = random.integers(270, size=700), random.integers(-1e10, 1e10, 700)
    X[:300][random.random((300, FEATURES)) < 0.2] = np.nan
    model = SimpleNamespace(columns=columns, parts=parts, output_map=output_map)
    return model, Forest(parts, columns, output_map, FEATURES), X


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kernels", available_kernels())
@pytest.mark.parametrize(
    ("seed", "width"), list(enumerate([1, 2, 3, 8, 16, 21, 40, 75, 150, 1, 1]))
)
def test_any_batch_gives_a_row_the_answer_of_a_plain_walk(kernels, seed, width, mixed):
    model, forest, X = random_model(seed, width, mixed)
    with problems.kernels(kernels):
        whole = forest.predict(X, 2)
        np.testing.assert_allclose(whole, naive.predict(model, X), rtol=1e-11, atol=1e-13)
        for size in (1, 2, 7, 33, 65, 130, 257):
            for start in (0, 290, 400):
                part = slice(start, start + size)
                np.testing.assert_array_equal(forest.predict(X[part], 3), whole[part])


def test_any_memory_layout_gives_the_same_answers():
    model, forest, X = random_model(0, 3)
    X = X.clip(-1e30, 1e30).astype(np.float32)
    unaligned = np.frombuffer(b"x" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    layouts = [X.astype(float), np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], unaligned]
    expected = naive.predict(model, X)
    for matrix in (X, *layouts, X[::-1].copy()[::-1]):
        np.testing.assert_allclose(forest.predict(matrix, 1), expected, rtol=1e-11)
        np.testing.assert_allclose(forest.predict(matrix[:2], 1), expected[:2], rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [1, 3, 700])
def test_a_sparse_matrix_gives_the_answers_of_its_dense_form(dtype, rows):
    _, forest, X = random_model(1, 3)
    X = X.clip(-1e30, 1e30).astype(dtype)[:rows]
    X[np.random.default_rng(0).random(X.shape) < 0.7] = 0
    sparse = scipy.sparse.csc_array(X)
    np.testing.assert_array_equal(forest.predict(sparse, 2), forest.predict(X, 2))


def test_no_rows_give_no_answers():
    _, forest, X = random_model(0, 3)
    assert forest.predict(X[:0], None).shape == (0, 3)
