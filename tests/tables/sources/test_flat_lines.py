"""A long array of objects is read by pyarrow, and must come out as Python's parser has it."""

import json

import numpy as np
import pytest

from manyleaf.errors import InputError
from manyleaf.tables.files import read_matrix
from manyleaf.tables.sources import flat_lines, json_files
from tests.tables.saving import TARGETS, learn, sales

ROWS = json.loads(sales(200).write_json())
LAST = json.dumps(ROWS[0])


def outcome(text):
    try:
        schema, examples = learn(text, TARGETS)
        batch = read_matrix(text.encode(), schema, keep=["units", "city", "area"])
    except InputError as error:
        return str(error)
    numbers = np.c_[examples.features, examples.targets, batch.matrix]
    return schema, np.nan_to_num(numbers, nan=-99).tolist(), batch.kept.write_json()


@pytest.fixture
def both_ways(monkeypatch):
    def read(text):
        by_python = outcome(text)
        monkeypatch.setattr(json_files, "BLOCK_BYTES", 8000)
        monkeypatch.setattr(flat_lines, "_SAMPLE_BYTES", 4000)
        assert outcome(text) == by_python
        return flat_lines.read_flat_array(text.encode()) is not None

    return read


@pytest.mark.parametrize("indent", [None, 2])
def test_flat_objects_take_the_quick_way(both_ways, indent):
    assert both_ways(json.dumps(ROWS, indent=indent) + "\n")


@pytest.mark.parametrize(
    "ending",
    [
        *(
            f", {json.dumps(ROWS[0] | change)}]"
            for change in [
                {"city": "},{"},
                {"city": 7},
                {"visits": 0.5},
                {"visits": 10**30},
                {"visits": "many"},
                {"area": float("nan")},
                {"area": 2**53 + 1},
                {"area": [1]},
                {"member": 1},
                {"late": 1},
            ]
        ),
        f', {LAST[:-1]}, "area": 1}}]',
        ", {}]",
        f" {LAST}]",
        f", null, {LAST}]",
        f" null {LAST}]",
        f"] [{LAST}]",
        ",]",
        " null]",
        "",
    ],
)
def test_an_odd_ending_gets_the_same_answer_or_error(both_ways, ending):
    both_ways(json.dumps(ROWS)[:-1] + ending)


def test_objects_that_each_have_their_own_key_are_left_alone_at_once(monkeypatch):
    monkeypatch.setattr(flat_lines, "FlatLines", lambda *_, **__: pytest.fail("it went on"))
    assert (
        flat_lines.read_flat_array(json.dumps([{row: 1} for row in range(9000)]).encode()) is None
    )
