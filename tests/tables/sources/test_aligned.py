import pandas as pd
import pytest

from manyleaf.tables.files import preview
from manyleaf.tables.sources import delimited
from tests.tables.saving import assert_same, learn, matrix

ROWS = [(f"{row * 7.5}", f"{row**2}", ["cp", "imU"][row % 2], f"{row % 5}") for row in range(40)]
NAMES = ("mass", "count", "site", "y")


def lines(template, rows=ROWS):
    return "".join(template.format(*row) + "\n" for row in rows)


TEMPLATES = {
    "one space": "{} {} {} {}",
    "right-aligned": "{:>8} {:>5} {:>4} {:>3}",
    "left-aligned": "{:8}{:7}{:6}{:4}\r",
    "spaces and tabs": '{:7}  {:5}\t"{}"\t{}',
}


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
@pytest.mark.parametrize("header", [True, False])
def test_runs_of_spaces_and_tabs_part_columns(monkeypatch, template, header):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 400)
    rows, targets = ([NAMES, *ROWS], ["y"]) if header else (ROWS, ["column_4"])
    options = {} if header else {"header": False}
    expected = learn(lines("{},{},{},{}", rows), targets, **options)
    content = lines(template, rows)
    assert_same(learn(content, targets, **options), expected)
    assert matrix(content, expected[0]).tolist() == expected[1].features.tolist()
    assert len(preview(content.encode()).columns) == 4


BODY = lines("{:>8} {:>5} {:>4} {:>3}")
HEADER = "    mass count site   y\n"


@pytest.mark.parametrize(
    "content",
    [
        f"The values of y by site in 2024\n\n{HEADER}{BODY}\nSource: the lab in 2024\n",
        f"# mass count site y\n{BODY}",
        f"{HEADER}      kg     -    -   m\n   ----- ----- ---- ---\n{BODY}",
        pd.DataFrame(ROWS, columns=NAMES).to_string(),
        lines("{}\t{}\t{}\t{}", [NAMES, *ROWS]).replace("\t9\t", "\t9\t\t"),
        HEADER + BODY.replace(".", ","),
    ],
    ids=["title and note", "numpy", "units and rule", "pandas", "a doubled tab", "decimal commas"],
)
def test_aligned_text_as_programs_print_it(content):
    assert_same(learn(content), learn(lines("{},{},{},{}", [NAMES, *ROWS])))


def test_padding_and_spaces_in_a_tab_separated_file_part_nothing():
    content = "Room 7 A\t    6\t1\nRoom 12  B\t   22\t2\nRoom 7 A\t    5\t4\n"
    schema, _ = learn(content, ["column_3"], header=False)
    assert schema.feature_kinds == ("category", "number")


def test_cells_may_hold_single_spaces_where_columns_are_further_apart():
    schema, examples = learn("home town   y\nNew York    1\nRome        2\nNew York    3\n")
    assert (schema.feature_names, examples.features.tolist()) == (("home town",), [[0], [1], [0]])


@pytest.mark.parametrize(
    "cells", [["Ann Lee", "Bob Ray"], ["12 Elm", "7 Oak"], ["2024-01-31 10:00", "2024-02-01 11:30"]]
)
@pytest.mark.parametrize("name", ["who", "full name", None])
def test_spaces_within_the_cells_of_a_column_part_nothing(cells, name):
    top, options = (f"{name}\ty\n", {}) if name else ("", {"header": False})
    content = top + lines("{}\t{}", zip(cells * 2, range(4), strict=True))
    schema, examples = learn(content, ["y" if name else "column_2"], **options)
    column = "\n".join([name, *cells] if name else cells)
    assert matrix(column, schema).tolist() == examples.features[:2].tolist()
    if cells[0] != "12 Elm":
        assert len(preview(column.encode()).columns) == 1
