import math

import pytest

from manyleaf.errors import InputError
from manyleaf.tables.options import DataOptions
from tests.tables.json_rows import examples_from_rows

COLUMNS = ["id", "a", "b", "weight", "price"]


def learn(targets=("price",), weights=(1, 0, 2.5), **options):
    rows = [[f"row{n}", n, 10 + n, weight, n / 2] for n, weight in enumerate(weights)]
    return examples_from_rows(rows, COLUMNS, targets, DataOptions(**options))


def test_ignored_and_weight_columns_are_not_features():
    schema, examples = learn(ignore=["id"], weight_column="weight")
    assert schema.feature_names == ("a", "b")
    assert examples.weights.tolist() == [1, 0, 2.5]


def test_listed_features_keep_their_order():
    schema, examples = learn(features=["b", "a"])
    assert schema.feature_names == ("b", "a")
    assert examples.features[0].tolist() == [10, 0]
    assert examples.weights is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": []}, "no targets"),
        ({"targets": ["prices"]}, r'"prices": not found \(the nearest is "price"\)'),
        ({"targets": ["price", "price"]}, "listed twice in targets"),
        ({"features": ["a", "price"]}, "listed in both targets and features"),
        ({"features": []}, "no feature columns"),
        ({"ignore": ["idd"]}, '"idd": not found'),
        ({"ignore": COLUMNS[:-1]}, "no feature columns"),
        ({"weight_column": "price"}, "listed in both targets and weight_column"),
    ],
)
def test_contradictory_or_misspelt_options_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        learn(**arguments)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], 'row 2, column "weight": the weight is -2'),
        ([1, None, 1], 'row 2, column "weight": the weight is missing'),
        ([1, math.inf, 1], 'row 2, column "weight": the weight is Infinity'),
        ([1, "x", 1], 'row 2, column "weight": "x" is not a number'),
        ([1, True, 1], 'row 2, column "weight": "true" is not a number'),
        ([0, 0, 0], "every weight is zero"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(InputError, match=message):
        learn(weights=weights, features=["a"], weight_column="weight")


def test_two_names_in_one_are_told_apart_from_a_misspelling():
    with pytest.raises(InputError, match="give each name by itself, or repeat the field"):
        learn(targets=["price, b"])
