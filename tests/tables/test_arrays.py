import datetime as dt
import subprocess
import sys
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array, csc_matrix, csr_matrix

from manyleaf.errors import InputError
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Feature, Schema, Spelling, Target
from tests.tables.saving import TARGETS, assert_same, learn, sales

X = np.array([[1.5, 10], [np.nan, 20], [-np.inf, 30]])
Y = np.array([0.5, 1.5, 2.5])
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}

either_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def regress(features=X, targets=Y, weights=None, schema=None):
    return examples_from_arrays(features, targets, weights, classify=False, schema=schema)


def classify(targets, schema=None):
    return examples_from_arrays(X, targets, classify=True, schema=schema)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.flipud])
def test_float_arrays_are_never_copied(dtype, layout):
    features, targets = layout(X.astype(dtype)), Y.astype(dtype)
    schema, examples = regress(features, targets)
    for encoded in (examples, regress(features, targets, schema=schema)[1]):
        assert encoded.features is features
        assert np.shares_memory(encoded.targets, targets)
    assert feature_matrix(features, schema) is features


@pytest.mark.parametrize(
    "features",
    [
        X.tolist(),
        [[1.5, 10], [None, Decimal(20)], [-np.inf, 30]],
        X.astype(">f8"),
        X.astype(np.float16),
        X.astype(object),
        np.ma.masked_equal(np.where(np.isnan(X), 99, X), 99),
        pd.DataFrame(X),
    ],
)
def test_other_containers_give_the_same_matrix(features):
    schema, examples = regress(features)
    assert schema.feature_names == ("column_1", "column_2")
    for matrix in (examples.features, feature_matrix(features, schema)):
        assert_array_equal(matrix, X)
        assert matrix.dtype in (np.float32, np.float64)


def test_large_integers_are_not_rounded_to_float32():
    stamps = np.array([[1_700_000_001], [1_700_000_002], [1_700_000_003]], np.int32)
    for features in (stamps, pd.DataFrame(stamps)):
        assert regress(features)[1].features.tolist() == stamps.tolist()


@either_frame
def test_frames_are_matched_by_name(frame):
    schema, _ = regress(frame(COLUMNS))
    shuffled = frame({"note": ["x", "y", "z"], "b": X[:, 1], "a": X[:, 0]})
    assert_array_equal(feature_matrix(shuffled, schema), X)
    with pytest.raises(InputError, match='column "b": not found'):
        feature_matrix(frame({"a": X[:, 0], "c": X[:, 1]}), schema)


@either_frame
def test_a_side_without_names_is_matched_by_position(frame):
    unnamed, named = regress()[0], regress(frame(COLUMNS))[0]
    assert_array_equal(feature_matrix(frame(COLUMNS), unnamed), X)
    assert_array_equal(feature_matrix(frame(X), unnamed), X)
    assert_array_equal(feature_matrix(pd.DataFrame(X), named), X)
    with pytest.raises(InputError, match="has 3 columns, but the model expects 2 features"):
        feature_matrix(frame({**COLUMNS, "c": Y}), unnamed)


def test_numbered_columns_are_followed_when_they_move():
    schema, _ = regress()
    assert_array_equal(feature_matrix(pd.DataFrame(X)[[1, 0]], schema), X)
    reordered = pl.DataFrame({"column_2": X[:, 1], "column_1": X[:, 0]})
    assert_array_equal(feature_matrix(reordered, schema), X)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"flag": [True, None, False], "n": [1, 2, None]}).convert_dtypes(),
        pl.DataFrame({"flag": [True, None, False], "n": [1, 2, None]}),
    ],
)
def test_nullable_booleans_and_integers_keep_their_gaps(frame):
    schema, examples = regress(frame)
    assert schema.feature_kinds == ("boolean", "number")
    assert_array_equal(examples.features, [[1, 1], [np.nan, 2], [0, np.nan]])


@pytest.mark.parametrize("empty", [[], np.empty((0, 2)), pl.DataFrame(COLUMNS).clear()])
def test_zero_rows_predict_but_do_not_train(empty):
    assert feature_matrix(empty, regress()[0]).shape == (0, 2)
    with pytest.raises(InputError, match="no rows"):
        regress(empty, [])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([[1, 2], [3, "x"], [5, 6]], 'row 2, column "column_2": "x" is not a number'),
        ([[1, 2], [3], [5, 6]], "row 2: X has 1 value here and 2 in row 1"),
        ([1, 2, 3], "Reshape your data"),
        (np.zeros((3, 2, 2)), r"shape \(3, 2, 2\)"),
        (None, "of type NoneType"),
        (np.ones((3, 2), complex), r"\(1\+0j\) is not a number"),
        (pl.LazyFrame(COLUMNS), "collect it"),
        (pd.DataFrame(X, columns=["a", "a"]), '"a": the name appears twice'),
    ],
)
def test_features_that_are_not_a_table_of_numbers_are_refused(features, message):
    with pytest.raises(InputError, match=message):
        regress(features)
    with pytest.raises(InputError, match=message):
        feature_matrix(features, regress()[0])


@pytest.mark.parametrize(
    ("targets", "task", "outputs", "positions"),
    [
        (["b", "a", "b"], "multiclass", ("target=a", "target=b"), [[1], [0], [1]]),
        (
            np.array([[5], [9], [7]]),
            "multiclass",
            ("target=5", "target=7", "target=9"),
            [[0], [2], [1]],
        ),
        (
            pd.Series([2, 1, 2], name="n", dtype="category"),
            "multiclass",
            ("n=1", "n=2"),
            [[1], [0], [1]],
        ),
        (pl.Series("n", ["u", "v", "u"]), "multiclass", ("n=u", "n=v"), [[0], [1], [0]]),
        (
            [[1, 0], [0, 0], [1, 0]],
            "multilabel",
            ("target_1", "target_2"),
            [[1, 0], [0, 0], [1, 0]],
        ),
        (
            np.eye(3, 2, dtype=bool),
            "multilabel",
            ("target_1", "target_2"),
            [[1, 0], [0, 1], [0, 0]],
        ),
        (
            pd.DataFrame({"u": [1, 0, 1], "v": [0, 0, 0]}),
            "multilabel",
            ("u", "v"),
            [[1, 0], [0, 0], [1, 0]],
        ),
    ],
)
def test_a_classifier_takes_a_label_column_or_a_label_matrix(targets, task, outputs, positions):
    schema, examples = classify(targets)
    assert (schema.task, schema.outputs, examples.targets.tolist()) == (task, outputs, positions)
    assert classify(targets, schema)[1].targets.tolist() == positions


def test_a_regressor_regresses_two_valued_targets():
    schema, examples = regress(targets=[0, 1, 0])
    assert (schema.task, examples.targets.dtype.kind) == ("regression", "f")


@either_frame
def test_validation_targets_are_matched_by_name(frame):
    schema, _ = regress(targets=frame({"u": Y, "v": -Y}))
    _, validation = regress(targets=frame({"v": -Y, "u": Y}), schema=schema)
    assert_array_equal(validation.targets, np.column_stack([Y, -Y]))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ("aba", list("aca")),
        ([1, 2, 1], [1, 3, 1]),
        ([1, 2, 3], [1, 9, 3]),
        ([1, 2, 3], [1, 1.5, 3]),
    ],
)
def test_a_validation_class_unseen_in_training_is_named(trained, given):
    with pytest.raises(InputError, match=r'row 2, column "target": .* is not a class'):
        classify(given, classify(list(trained))[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": [1, 2]}, "X has 3 rows but Y has 2"),
        ({"targets": [1, np.inf, 3]}, 'row 2, column "target": the target is Infinity'),
        ({"targets": np.empty((3, 0))}, "no targets"),
        ({"features": np.empty((3, 0))}, "no feature columns"),
        ({"features": np.empty((3, 100_001))}, "over the limit of 100,000"),
        ({"weights": [1, 2]}, "X has 3 rows but sample_weight has 2"),
        ({"weights": np.ones((3, 2))}, "one value per row"),
        ({"weights": pd.Series([1, -1, 1])}, 'row 2, column "sample_weight": the weight is -1'),
    ],
)
def test_mismatched_targets_and_weights_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        regress(**arguments)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
        lambda frame: frame.to_pandas().astype(object),
        lambda frame: frame.cast({pl.String: pl.Categorical}).to_pandas().convert_dtypes(),
    ],
)
def test_a_frame_reads_like_its_file(convert):
    features, targets = convert(sales().drop(TARGETS)), convert(sales().select(TARGETS))
    schema, examples = regress(features, targets)
    assert_same((schema, examples), learn(sales().write_csv(), TARGETS))
    assert_array_equal(feature_matrix(features, schema), examples.features)
    assert examples.notes.time_column == "day"


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"code": pd.Categorical([30, None, 4], categories=[30, 99, 4])}),
        pl.DataFrame({"code": ["30", None, "4"]}, {"code": pl.Categorical}),
        pa.table({"code": pa.array([30, None, 4]).dictionary_encode()}),
    ],
)
def test_a_categorical_type_makes_categories_of_numbers(frame):
    schema, examples = regress(frame)
    assert schema.features[0].categories == ("30", "4")
    assert_array_equal(examples.features[:, 0], [0, np.nan, 1])
    assert_array_equal(feature_matrix(np.array([[4.0], [0.0]]), schema), [[1], [np.nan]])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (pd.Series([np.int64(3), None, np.int64(1)], dtype=object), (1, 3)),
        ([2.5, "a", "a"], ("2.5", "a")),
        (pl.Series([dt.timedelta(minutes=n) for n in (1, 2, 1)]), (60.0, 120.0)),
        (
            pd.Series(pd.to_datetime(["2024-01-02", None, "2024-01-01"])),
            ("2024-01-01", "2024-01-02"),
        ),
        ([UUID(int=n) for n in (1, 2, 1)], (str(UUID(int=1)), str(UUID(int=2)))),
    ],
)
def test_unusual_types_make_plain_classes(cells, classes):
    assert repr(classify(cells)[0].targets[0].classes) == repr(classes)


def test_weights_in_two_dimensions_weigh_cells():
    targets, weights = (
        pd.DataFrame({"u": Y, "v": Y}),
        pd.DataFrame({"v": [1, 2, 3], "u": [0, 0, 4]}),
    )
    _, examples = regress(targets=targets, weights=weights)
    assert (examples.weights, examples.cell_weights.tolist()) == (None, [[0, 1], [0, 2], [4, 3]])


def test_options_name_the_columns_of_an_array():
    wide = np.column_stack([X, [7, 7, 9]])
    options = DataOptions(kinds={"column_2": "category"}, group_column="column_3")
    schema, examples = examples_from_arrays(wide, Y, classify=False, options=options)
    assert examples.groups.tolist() == [0, 0, 1]
    for given in wide, X:
        assert_array_equal(feature_matrix(given, schema), np.column_stack([X[:, 0], [0, 1, 2]]))
    again = examples_from_arrays(wide, Y, classify=False, schema=schema, options=options)[1]
    assert again.groups.tolist() == [0, 0, 1]
    grouped = examples_from_arrays(X, Y, classify=False, groups=["b", "a", "b"])[1]
    assert grouped.groups.tolist() == [1, 0, 1]


def test_missing_targets_are_masked_and_the_callers_array_is_kept():
    targets = np.array([[1, 2], [3, np.nan], [5, 6]])
    _, examples = regress(targets=targets)
    assert (examples.targets[1].tolist(), examples.known[1].tolist()) == ([3, 0], [True, False])
    assert np.isnan(targets[1, 1])
    schema, examples = classify(["?", None, "NA"])
    assert (schema.targets[0].classes, examples.known[:, 0].tolist()) == (("?", "NA"), [1, 0, 1])


def test_sparse_input_stays_sparse_and_becomes_canonical():
    doubled = csc_matrix(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3, 3]), shape=(3, 2))
    for given in doubled, csr_matrix(doubled, dtype=np.int8), coo_array(doubled):
        schema, examples = regress(given)
        for found in examples.features, feature_matrix(given, schema):
            assert (found.format, found.dtype.kind) == ("csc", "f")
            assert (found.indices.tolist(), found.data.tolist()) == ([0, 2], [2, 5])
    assert doubled.indices.tolist() == [2, 0, 2]
    with pytest.raises(InputError, match="not a valid sparse matrix"):
        regress(csc_matrix(([1.0], [7], [0, 1, 1]), shape=(3, 2)))


def test_arrays_and_json_rows_import_no_frame_library():
    stored = learn(sales().write_csv(), TARGETS)[0].model_dump_json()
    code = f"""
import sys, numpy
from manyleaf.tables import array_examples, rows, schema
array_examples.examples_from_arrays(numpy.eye(3), [1, 2, 3], [1, 1, 2], classify=True)
model = schema.Schema.model_validate_json({stored!r})
rows.matrix_from_rows([["31 Jan 2024", "9:30", "Oslo", 701, "yes", "1,5", None]], model)
rows.matrix_from_rows(numpy.array([[20240131, numpy.nan, 1, 701, 1, 1, 1]]), model)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"polars", "pandas", "pyarrow", "scipy", "sklearn"} & set(loaded)


@pytest.mark.parametrize(("name", "label"), [("\ud800", "b"), ("x", "\ud800")])
def test_half_a_surrogate_pair_is_refused(name, label):
    X = pd.DataFrame([[1], [2]], columns=pd.Index([name], dtype=object))
    with pytest.raises(InputError, match="not valid Unicode"):
        examples_from_arrays(X, ["a", label], classify=True)


def test_a_mark_of_codes_means_nothing_without_categories():
    spelling = Spelling(missing=("-1",), imported=True, coded=True)
    schema = Schema(
        task="regression",
        features=[Feature(name="x")],
        targets=[Target(name="y")],
        spelling=spelling,
    )
    assert_array_equal(feature_matrix([[2], [-1]], schema), [[2], [np.nan]])
