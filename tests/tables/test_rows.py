import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables.options import DataOptions
from manyleaf.tables.rows import matrix_from_rows
from manyleaf.tables.schema import Feature, Schema, Target
from tests.tables.json_rows import examples_from_rows

NAMES = ["a", "b", "c"]


def schema_of(*features):
    return Schema(task="regression", features=features, targets=(Target(name="y"),))


SCHEMA = schema_of(*(Feature(name=name) for name in NAMES))


def as_arrays(rows):
    return matrix_from_rows(rows, SCHEMA)


def as_objects(rows):
    objects = [{"extra": "text", **dict(zip("cba", row[::-1], strict=True))} for row in rows]
    return matrix_from_rows(objects, SCHEMA)


def with_columns(rows):
    return matrix_from_rows([["text", *row[::-1]] for row in rows], SCHEMA, ["extra", *"cba"])


every_form = pytest.mark.parametrize("read", [as_arrays, as_objects, with_columns])
# Small and large batches take different paths.
both_sizes = pytest.mark.parametrize("size", [1, 40])


@every_form
@pytest.mark.parametrize("seed", range(20))
def test_every_form_and_batch_size_gives_the_same_numbers(read, seed):
    random = np.random.default_rng(seed)
    expected = random.normal(size=(random.integers(1, 30), 3))
    rows = expected.tolist()
    specials = [(None, np.nan), (math.nan,) * 2, (-math.inf,) * 2, (0, 0), (1, 1), (2**70,) * 2]
    specials += [("1.5", 1.5), ("N/A", np.nan)]
    for _ in range(seed % 4):
        row, column = random.integers(expected.shape)
        rows[row][column], expected[row, column] = specials[random.integers(len(specials))]
    assert_array_equal(read(rows), expected, strict=True)


@every_form
@both_sizes
@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        (True, "true"),
        (False, "false"),
        ("abc", '"abc"'),
        ([2.5], "an array"),
        ({}, "an object"),
        pytest.param(10**400, "an integer of over 300 digits", id="huge"),
    ],
)
def test_a_cell_that_is_not_a_number_is_named(read, size, cell, shown):
    rows = [[2.5, 3.5, 4.5] for _ in range(size)]
    rows[-1][1] = cell
    with pytest.raises(InputError, match=f'row {size}, column "b": {shown} is not a') as caught:
        read(rows)
    assert (caught.value.row, caught.value.column) == (size, "b")


@both_sizes
@pytest.mark.parametrize("columns", [None, NAMES])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([2.5, 3.5], ', column "c": the row ends early'),
        ([], ', column "a": the row ends early'),
        ([2.5] * 4, ": it has 4 values for 3 columns"),
        ("abc", ': expected an array, not "abc"'),
        (7, ": expected an array, not 7"),
        (None, ": expected an array, not null"),
        ({"a": 2, "b": 3, "c": 4}, ": expected an array, not an object"),
    ],
)
def test_a_ragged_row_is_named(size, columns, row, message):
    with pytest.raises(InputError, match=f"row {size + 1}{message}"):
        matrix_from_rows([[2.5] * 3] * size + [row], SCHEMA, columns)


def test_an_array_among_objects_is_refused():
    with pytest.raises(InputError, match="row 2: expected an object, not an array"):
        matrix_from_rows([{"a": 1, "b": 2, "c": 3}, [1, 2, 3]], SCHEMA)


def test_an_absent_key_is_an_error_that_suggests_the_misspelt_one():
    rows = [{"a": 1, "b": 2, "c": 3}, {"a": 1, "B": 2, "c": 3}]
    assert matrix_from_rows(rows[1:], SCHEMA).tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match=r'row 2, column "b": not found \(the nearest is "B"\)'):
        matrix_from_rows(rows, SCHEMA)


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["a", "b", "x"], '"c": not found'), (["a", "b", "c", "a"], '"a": the name appears twice')],
)
def test_columns_must_name_each_feature_once(columns, message):
    with pytest.raises(InputError, match=message):
        matrix_from_rows([[1] * len(columns)], SCHEMA, columns)


def test_zero_rows_give_an_empty_matrix():
    assert matrix_from_rows([], SCHEMA).shape == (0, 3)


@both_sizes
def test_a_single_feature_stays_a_column(size):
    matrix = matrix_from_rows([{"a": 2.5}] * size, schema_of(Feature(name="a")))
    assert matrix.tolist() == [[2.5]] * size


@both_sizes
def test_only_a_boolean_feature_takes_booleans(size):
    schema = schema_of(Feature(name="flag", kind="boolean"), Feature(name="x"))
    matrix = matrix_from_rows([[True, 2], [False, 3], [1, 4]] * size, schema)
    assert matrix.tolist() == [[1, 2], [0, 3], [1, 4]] * size
    with pytest.raises(InputError, match='row 1, column "x": true'):
        matrix_from_rows([[True, True]] * size, schema)


def test_objects_and_arrays_train_alike():
    columns = ["x", "y", "flag"]
    arrays = [[1, 0.5, True], [None, 1.5, None], [math.inf, 2.5, False]]
    objects = [dict(zip(columns, row, strict=True)) for row in arrays]
    for rows, given in [(arrays, columns), (objects, None)]:
        schema, examples = examples_from_rows(rows, given, ["y"], DataOptions())
        assert schema == schema_of(Feature(name="x"), Feature(name="flag", kind="boolean"))
        assert_array_equal(examples.features, [[1, 1], [np.nan, np.nan], [np.inf, 0]])
        assert examples.targets.tolist() == [[0.5], [1.5], [2.5]]


def test_arrays_without_columns_are_numbered():
    schema, _ = examples_from_rows([[1, 2, 3], [4, 5, 6]], None, ["column_3"], DataOptions())
    assert schema.feature_names == ("column_1", "column_2")


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([], ["x", "y"], "no rows"),
        ([[1, 2], [True, 3]], ["x", "y"], 'row 2, column "x": "true" is not a number'),
        ([[1, 2], [10**400, 3]], ["x", "y"], 'row 2, column "x": an integer of over 300'),
        ([[1, 2], [1]], ["x", "y"], 'row 2, column "y": the row ends early'),
        ([[1, 2, 3]], ["x", "x", "y"], '"x": the name appears twice'),
        ([3], None, "row 1: expected an array"),
        ([{"x": 1, "y": 2}, {"y": 3}], None, 'row 2, column "x": not found'),
        ([{"y": 2}, {"x": 1, "y": 3}], None, 'row 1, column "x": not found'),
        ([{"x": 1, "y": 2}], ["x", "y"], "leave out columns"),
    ],
)
def test_bad_training_rows_are_refused(rows, columns, message):
    with pytest.raises(InputError, match=message):
        examples_from_rows(rows, columns, ["y"], DataOptions())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([["a"], "2024-01-31", 1], '"c": an array is not a category'),
        (["a", "soon", 1], '"d": "soon" is not a date'),
        (["a", True, 1], '"d": true is not a date'),
        (["a", "01/02/2024", 1], '"d": "01/02/2024" may have the day or the month first'),
        (["a", None, True], '"x": true is not a number'),
        (["a", None], '"x": the row ends early'),
    ],
)
def test_a_bad_cell_beside_categories_and_dates_is_named(row, message):
    category = Feature(name="c", kind="category", categories=("a",))
    schema = schema_of(category, Feature(name="d", kind="date"), Feature(name="x"))
    with pytest.raises(InputError, match=f"row 2, column {message}"):
        matrix_from_rows([["a", "2024-01-31", 1], row], schema)
