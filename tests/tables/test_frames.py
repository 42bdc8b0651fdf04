import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables import frames
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.schema import Feature, Schema, Target

SCHEMA = Schema(
    task="regression", features=(Feature(name="a"), Feature(name="b")), targets=(Target(name="y"),)
)
COLUMNS = [
    pl.Series([0.1, None], dtype=pl.Float32),
    pl.Series([0.1, np.inf]),
    pl.Series([2**24 + 1, -1], dtype=pl.Int32),
    pl.Series([2**24 + 1, None], dtype=pl.UInt32),
    pl.Series([2**40 + 1, None]),
    pl.Series([2**63 + 2048, 1], dtype=pl.UInt64),
    pl.Series([-7, None], dtype=pl.Int8),
    pl.Series([True, False]),
    pl.Series(["1.5", "NA"]),
    pl.Series([dt.date(2024, 1, 1)] * 2),
    pl.Series([dt.timedelta(minutes=1)] * 2),
]


def outcome(frame):
    try:
        return np.nan_to_num(feature_matrix(frame, SCHEMA), nan=-99, posinf=99).tolist()
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().convert_dtypes(),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_a_short_frame_reads_as_a_long_one_does(monkeypatch, convert):
    pairs = [convert(pl.DataFrame({"a": a, "b": b})) for a in COLUMNS for b in COLUMNS]
    at_once = list(map(outcome, pairs))
    monkeypatch.setattr(frames, "_FEW_ROWS", 0)
    assert at_once == list(map(outcome, pairs))


def test_a_short_frame_in_another_order_is_matched_by_name():
    assert outcome(pd.DataFrame({"b": [2.0], "a": [1.0]})) == [[1, 2]]


def test_a_gap_among_a_short_frames_whole_categories_is_missing():
    assert outcome(pd.DataFrame({"a": pd.Categorical([1, None]), "b": [1, 2]})) == [
        [1, 1],
        [-99, 2],
    ]


def test_a_frames_records_keep_its_gaps():
    frame = pd.DataFrame({"at": pd.to_datetime(["2024-01-01", None]), "n": pd.array([None, 2])})
    schema, examples = examples_from_arrays(frame, [1.0, 2.0], classify=False)
    records = [dict(zip(frame, row, strict=True)) for row in frame.itertuples(index=False)]
    assert_array_equal(feature_matrix(records, schema), examples.features)


def test_a_list_of_dicts_is_a_table():
    rows = [{"town": town, "size": size} for town, size in [("Oslo", 1.5), ("Rome", None)] * 3]
    schema, examples = examples_from_arrays(rows, np.arange(6.0), classify=False)
    assert schema.feature_kinds == ("category", "number")
    assert_array_equal(feature_matrix([{"size": 2, "town": "Rome"}], schema), [[1, 2]])
    assert_array_equal(examples.features[:2], [[0, 1.5], [1, np.nan]])
    with pytest.raises(InputError, match='row 2, column "size": not found'):
        feature_matrix([rows[0], {"town": "Rome"}], schema)
    with pytest.raises(InputError, match="a key that is not text"):
        feature_matrix([{0: 1}], schema)
