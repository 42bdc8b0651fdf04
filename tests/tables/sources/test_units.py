import pytest

from manyleaf.errors import InputError
from manyleaf.tables.files import read_matrix
from tests.tables.saving import assert_same, learn, matrix, workbook

HEADER = ["site", "mass", "speed", "y"]
ROWS = [["Oslo", 1.5, 2, 3], ["Rome", 2.5, 4, 5], ["Oslo", 3.5, 6, 8]]


def text(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


EXPECTED = learn(text(HEADER, *ROWS))


@pytest.mark.parametrize(
    "units",
    [
        ",kg,m/s,°C",
        ",千克,米,кг",
        "-,[g],[m/s],(%)",
        "Units,µg/m³,km h-1,Stück",
        "name,kg,mph,-",
        ",-,-,$",
        ",m,s,",
        "----,----,-----,-",
    ],
)
@pytest.mark.parametrize("save", [text, lambda *rows: workbook(data=rows)], ids=["csv", "xlsx"])
def test_a_row_of_units_is_left_out_and_reported(units, save):
    content = save(HEADER, units.split(","), *ROWS)
    assert_same(learned := learn(content), EXPECTED)
    batch = read_matrix(content, EXPECTED[0])
    assert batch.matrix.tolist() == EXPECTED[1].features.tolist()
    for findings in learned[1].notes.findings, batch.findings:
        assert "left out as units" in findings[0]


@pytest.mark.parametrize(
    "first", ["Bern,,,", "Bern,NA,?,-", "m,,,", "kg,-,-,-", "Oslo,-,-,", "(none),,,"]
)
def test_a_first_row_of_gaps_is_data(first):
    content = text(HEADER, first.split(","), *ROWS)
    assert len(learn(content)[1].targets) == len(matrix(content, EXPECTED[0])) == 4


@pytest.mark.parametrize(
    "first", ["Bern,A,,", "Oslo,kg,,", ",kg,2,3", ",heavy,fast,", ",(null),(blank),"]
)
def test_a_first_row_with_a_mistyped_cell_is_refused(first):
    with pytest.raises(InputError, match='row 1, column "mass"'):
        matrix(text(HEADER, first.split(","), *ROWS), EXPECTED[0])


def test_words_that_could_be_units_are_data_in_columns_of_words():
    assert len(learn("unit,size,y\nkg,M,m\ng,L,s\nlb,S,h\n")[1].targets) == 3


def test_a_row_of_single_dashes_to_predict_must_show_what_it_is():
    assert len(learn(text(HEADER, "----", *ROWS))[1].targets) == 3
    assert len(matrix(text(HEADER, "----", ["Oslo", "-", 1, 2]), EXPECTED[0])) == 2
    with pytest.raises(InputError, match="row 1: it has only dashes"):
        matrix(text(HEADER, "----", *ROWS), EXPECTED[0])
