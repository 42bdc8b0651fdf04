"""A large table goes through a temporary file, and gives the same examples."""

import mmap

import numpy as np
import pytest

from manyleaf.tables import spill
from manyleaf.tables.files import read_examples
from tests import problems


def owner(array):
    return owner(array.base) if isinstance(array, np.ndarray) and array.base is not None else array


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_examples_are_the_same_from_disk(tmp_path, monkeypatch, format):
    getattr(problems.shop(), f"write_{format}")(path := tmp_path / f"shop.{format}")
    schema, held = read_examples(path, ["ices", "coats"])
    made, on_disk = [], spill.on_disk
    monkeypatch.setattr(spill, "LARGE_BYTES", 1)
    monkeypatch.setattr(spill, "on_disk", lambda *form: made.append(on_disk(*form)) or made[-1])
    same_schema, spilled = read_examples(path, ["ices", "coats"])
    assert (same_schema, spilled.notes) == (schema, held.notes)
    for name in "features", "targets":
        array = getattr(spilled, name)
        np.testing.assert_array_equal(array, getattr(held, name), strict=True)
        assert isinstance(owner(array), mmap.mmap)
        assert owner(array) in list(map(owner, made))
