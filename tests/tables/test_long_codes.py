"""Ids of more digits than a float holds."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from manyleaf import InputError
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.rows import matrix_from_rows
from tests.tables.saving import learn, matrix, saved

SHOPS = [123_456_789_012_345_671 + n for n in range(4)]
TABLE = pl.DataFrame({"shop": SHOPS * 10, "size": np.arange(40) / 8})
POSITIONS = [0, 1, 2, 3] * 10
HOLDERS = {
    "int64": TABLE,
    "text": TABLE.cast({"shop": pl.String}),
    "decimal": TABLE.cast({"shop": pl.Decimal(20, 0)}),
    "int128": TABLE.cast({"shop": pl.Int128}),
    "pandas": TABLE.to_pandas(),
    "nullable": TABLE.to_pandas().astype({"shop": "UInt64"}),
    "lists": [list(row) for row in TABLE.rows()],
    "decimals": [[Decimal(shop), size] for shop, size in TABLE.rows()],
    "dicts": TABLE.to_dicts(),
    "array": TABLE.cast(pl.Int64).to_numpy(),
}


def trained(X, **options):
    return examples_from_arrays(X, np.arange(len(X)), classify=False, **options)


@pytest.mark.parametrize("holder", HOLDERS)
def test_they_stay_apart_in_python(holder):
    schema, examples = trained(HOLDERS[holder])
    assert schema.features[0].categories == tuple(map(str, SHOPS))
    assert examples.features[:, 0].tolist() == POSITIONS
    assert feature_matrix(HOLDERS[holder], trained(TABLE)[0])[:, 0].tolist() == POSITIONS


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_json", "write_ndjson"])
def test_they_stay_apart_in_files_with_gaps(writer):
    table = pl.concat([TABLE, pl.DataFrame({"shop": [None], "size": [1.0]})]).with_row_index("y")
    schema, examples = learn(content := saved(table, writer))
    for found in examples.features, matrix(content, schema):
        np.testing.assert_array_equal(found[:, 0], [*POSITIONS, np.nan])


def test_a_gap_in_a_list_does_not_round_them():
    schema, _ = trained(TABLE)
    rows = [[SHOPS[1], 0.5], [np.nan, 0.5], [SHOPS[2], 0.5]]
    for found in feature_matrix(rows, schema), matrix_from_rows(rows, schema):
        np.testing.assert_array_equal(found[:, 0], [1, np.nan, 2])


def test_they_cannot_be_called_numbers():
    with pytest.raises(InputError, match="too long for a float"):
        learn(TABLE.with_row_index("y").write_csv(), kinds={"shop": "number"})


def test_nanoseconds_stay_numbers():
    stamps = 1_700_000_000_000_000_001 + 10**9 * np.arange(400)
    for column in stamps, stamps.repeat(3):
        assert trained(pd.DataFrame({"t": column}))[0].feature_kinds == ("number",)


def test_one_huge_value_does_not_make_a_measurement_a_category():
    column = np.append(np.tile(np.arange(0, 200, 2), 3), np.iinfo(np.int64).max)
    assert trained(column[:, None])[0].feature_kinds == ("number",)


def test_one_long_cell_does_not_widen_the_others():
    rows = [[n % 7, "ab"[n % 2]] for n in range(2000)]
    rows[5][1] = "x" * 100_000
    trained(rows[10:])
    tracemalloc.start()
    try:
        feature_matrix(rows, trained(rows)[0])
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
