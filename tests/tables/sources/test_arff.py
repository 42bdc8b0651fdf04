import numpy as np
import pytest
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables.files import read_matrix
from manyleaf.tables.sources import arff
from tests.tables.saving import learn, seconds

HEADER = r"""% Made by hand
@RELATION 'shops: -C 1'

@attribute 'floor area' REAL
@ATTRIBUTE zone{3, 1,2}
@attribute "town" { 'Ås, Oslo', 'O\'Neill', Rome }
@attribute opened date "MM/dd/yyyy HH:mm"
@attribute y numeric % the target
@data
"""
DENSE = r"""1.234, 1, 'O\'Neill', "01/02/2024 09:30", 5 % a remark
% between rows
0,3,"Ås, Oslo",?,6

?	2	Rome	?	0
"""
SPARSE = r"""{0 1.234, 1 1, 2 'O\'Neill', 3 "01/02/2024 09:30", 4 5}
{3 ?,4 6} % a remark
{0 ?, 1 2, 2 Rome, 3 ?}"""


@pytest.mark.parametrize("body", [DENSE, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_rows_are_read_as_their_attributes_declare(monkeypatch, body, newline):
    monkeypatch.setattr(arff, "BATCH_CELLS", 40)
    content = (HEADER + body).replace("\n", newline).encode()
    schema, examples = learn(content)
    assert schema.feature_names == ("floor area", "zone", "town", "opened")
    assert schema.feature_kinds == ("number", "category", "category", "date")
    assert schema.features[2].categories == ("O'Neill", "Rome", "Ås, Oslo")
    expected = [
        [1.234, 0, 0, seconds(2024, 1, 2, 9, 30)],
        [0, 2, 2, np.nan],
        [np.nan, 1, 1, np.nan],
    ]
    assert_array_equal(examples.features, expected)
    assert examples.targets[:, 0].tolist() == [5, 6, 0]
    batch = read_matrix(content, schema, keep=["y"])
    assert_array_equal(batch.matrix, expected)
    assert batch.kept["y"].to_list() == ["5", "6", "0"]
    assert read_matrix(HEADER.encode(), schema).matrix.shape == (0, 4)


def test_a_nominal_target_of_numbers_holds_classes():
    schema, _ = learn(HEADER + DENSE, ["zone"])
    assert (schema.task, schema.targets[0].classes) == ("multiclass", (1, 2, 3))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,2,Rome,?", "row 1: it has 4 values for 5 attributes"),
        (HEADER + "1,2,Rome,?,1,{2}", "row 1: it has a weight"),
        (HEADER + "{0 1}\n{5 1}", 'row 2: expected an attribute.s place, 0 to 4.*not "5 1}"'),
        (HEADER + DENSE + "wide,2,Rome,?,1", 'row 4, column "floor area": "wide" is not a number'),
        (HEADER.replace("@data", ""), "no @data"),
        (HEADER.replace("REAL", "relational"), '"floor area": the ARFF type "relational"'),
        (
            HEADER.replace(
                "@data", "".join(f"@attribute x{n} real\n" for n in range(3000)) + "@data"
            )
            + "{}\n" * 50_000,
            "3,005 different columns, but only",
        ),
    ],
    ids=range(7),
)
def test_a_faulty_file_is_refused_by_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        learn(content)
