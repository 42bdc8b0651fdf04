import numpy as np
import pytest

from manyleaf.core.bins import find_edges
from manyleaf.core.columns import Columns


def edges_of(column, max_bins=255):
    edges = find_edges(np.asarray(column)[:, None], None, Columns.numbers(1), max_bins, 1)
    return edges.values[0, : edges.counts[0]]


def test_few_values_are_all_parted_at_their_midpoints():
    column = [3.0, np.nan, -1, 0, -0.0, 3, 10, -np.inf, np.inf]
    assert edges_of(column).tolist() == [-np.inf, -0.5, 1.5, 6.5, 10]


def test_neighbouring_doubles_are_parted():
    low = 1 + 2.0**-52
    assert edges_of([low, np.nextafter(low, 2)]).tolist() == [low]


@pytest.mark.parametrize("column", [[np.nan] * 3, [7.0] * 3])
def test_a_column_with_nothing_to_part_has_no_edges(column):
    assert len(edges_of(column)) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_many_values_fill_the_bins_evenly(dtype, max_bins):
    column = np.random.default_rng(0).standard_cauchy(20_000).astype(dtype)
    sizes = np.bincount(edges_of(column, max_bins).searchsorted(column))
    assert len(sizes) == max_bins
    assert sizes.max() - sizes.min() <= 2


@pytest.mark.parametrize("common", [-9.0, 0.0, 0.5, 9.0])
def test_a_common_value_takes_one_bin_and_leaves_the_others_to_the_rest(common):
    column = np.r_[np.full(9000, common), np.random.default_rng(0).normal(size=1000)]
    sizes = np.sort(np.bincount(edges_of(column, 51).searchsorted(column)))
    assert (len(sizes), sizes[-1]) == (51, 9000)
    assert sizes[-2] <= 22


def test_a_selection_is_read_in_place_of_the_whole():
    matrix = np.random.default_rng(0).normal(size=(900, 20))
    rows = np.arange(0, 900, 3)
    chosen = find_edges(matrix, rows, Columns.numbers(20), 32, 2)
    copied = find_edges(matrix[rows], None, Columns.numbers(20), 32, 1)
    np.testing.assert_array_equal(chosen.values, copied.values)
