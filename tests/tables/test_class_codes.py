"""Classes that floats would merge stay apart."""

import pytest

from manyleaf.tables.files import read_examples
from manyleaf.tables.options import DataOptions
from tests.tables.json_rows import examples_from_rows

CLASSIFY = DataOptions(task="multiclass")


def classes_by_row(schema, examples):
    return [schema.targets[0].classes[position] for position in examples.targets[:, 0]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["123456789012345678901", "123456789012345678902", "5"], None),
        (["9007199254740993", "9007199254740992", "5"], [2**53 + 1, 2**53, 5]),
        (["007", "7", "010"], None),
        (["1", "A", "2.50"], None),
        (["TRUE", "false", "True"], [True, False, True]),
        (["Yes", "no", "yes"], ["yes", "no", "yes"]),
        (["EU", "NA", "APAC"], None),
        (["1.10", "1.1", "2.0"], None),
        (["1", "1.0", "2.5"], [1, 1, 2.5]),
    ],
)
def test_in_a_csv_file(cells, expected):
    text = "x,y\n" + "".join(f"0,{cell}\n" for cell in cells)
    assert classes_by_row(*read_examples(text.encode(), ["y"], CLASSIFY)) == (expected or cells)


@pytest.mark.parametrize(("base", "kind"), [(2**62, int), (2**63, int), (10**20, str)])
def test_in_json_rows(base, kind):
    codes = [base + 1, base + 2, 5]
    found = examples_from_rows([{"x": 0, "y": code} for code in codes], None, ["y"], CLASSIFY)
    assert classes_by_row(*found) == list(map(kind, codes))
