import csv
import gzip
import io
import os

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.files import read_batches, read_examples, read_matrix
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import ReadOptions
from manyleaf.tables.schema import Spelling
from manyleaf.tables.sources import delimited
from manyleaf.tables.sources.formats import open_source
from manyleaf.tables.sources.source import Request
from tests.tables.saving import TARGETS, assert_same, learn, matrix, sales, saved, workbook

SALES = sales()
CLEAN = SALES.write_csv()
EXPECTED = learn(saved(SALES, "write_parquet"), TARGETS)
HEADER, BODY = CLEAN.split("\n", 1)


def grouped(name, table):
    spell = lambda number: f"{number:,}".translate(str.maketrans(table))  # noqa: E731
    return pl.col(name).map_elements(spell, pl.String)


def with_groups(table):
    return SALES.with_columns(grouped(name, table) for name in ("area", "visits", "price"))


SPELLINGS = {
    "clean": CLEAN,
    "no final newline": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows at the end": CLEAN + ",,,,,,,,\n" * 50,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "all quoted": SALES.write_csv(quote_style="always"),
    "spaces": SALES.write_csv(separator="\a", quote_style="always").replace("\a", " , "),
    "tabs": SALES.write_csv(separator="\t"),
    "bars": SALES.write_csv(separator="|"),
    "stated separator": "sep=;\n" + SALES.write_csv(separator=";"),
    "decimal commas": SALES.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": SALES.write_csv(decimal_comma=True),
    "english groups": with_groups({}).write_csv(),
    "german groups": with_groups({",": ".", ".": ","}).write_csv(separator=";"),
    "french groups": with_groups({",": "\u202f", ".": ","}).write_csv(separator=";"),
    "swiss groups": with_groups({",": "'"}).write_csv(separator=";"),
    "title": "Sales, by day,,,,,,,\nprice,,,,,,,,\n,,,,,,,,\n" + CLEAN,
    "comments": "# made by hand; do not edit\n# 2024\n" + CLEAN,
    "totals and notes": CLEAN + "Total,,,,,9.5,7,8,9\n\nSource: the tills\n",
    "total and average": CLEAN + "Total,-,-,,,9.5,7,8,9\nAverage,,,,,1,2,3,4\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "settings": "Target:,price,,,,,,,\n" + CLEAN,
    "row names of R": f"{HEADER}\n"
    + "".join(f'"{n}",{line}\n' for n, line in enumerate(BODY.splitlines())),
    "pandas index": SALES.to_pandas().to_csv(),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "day first": SALES.write_csv(date_format="%d/%m/%Y", time_format="%H:%M"),
    "month first": SALES.write_csv(date_format="%-m/%-d/%y", time_format="%-I:%M %p"),
    "month names": SALES.write_csv(date_format="%B %-d, %Y", quote_style="always"),
    **{f"missing {m}": SALES.write_csv(null_value=m) for m in ("NA", "N/A", "?", "-", "#DIV/0!")},
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-16", "utf-32")},
    "gzip": gzip.compress(CLEAN.encode("cp1252"), mtime=0),
}


@pytest.fixture(params=[None, 256], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(delimited, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.usefixtures("blocks")
def test_a_file_as_people_save_it_reads_like_a_clean_one(spelling):
    content = SPELLINGS[spelling]
    assert_same(learn(content, TARGETS), EXPECTED)
    # A first batch cannot wait for the thirteenth of the month.
    options = {"day_first": spelling == "day first"}
    assert_array_equal(matrix(content, EXPECTED[0], **options), EXPECTED[1].features)


def test_names_match_whatever_their_case_and_spacing():
    schema, _ = learn("unit price,Qty,y\n1,2,3\n4,5,6\n7,8,9\n", ["Y"])
    assert schema.target_names == ("Y",)
    assert matrix(" QTY ,Unit_Price\n2,1\n", schema).tolist() == [[1, 2]]
    with pytest.raises(InputError, match='"Qty": it could be any of "QTY", "qty"'):
        matrix("qty,QTY,unit price\n1,2,3\n", schema)


def test_a_line_that_names_the_target_above_the_header_is_a_title():
    schema, examples = learn("Target:,y,\na,b,y\n1,2,u\n3,4,v\n")
    assert (schema.feature_names, examples.features.tolist()) == (("a", "b"), [[1, 2], [3, 4]])


def test_a_bare_na_among_quoted_codes_is_missing_as_r_means_it():
    text = '"","state","y"\n"1","CA","AB"\n"2",NA,NA\n"3","NY","CD"\n'
    schema, examples = learn(text)
    assert (schema.features[0].categories, schema.targets[0].classes) == (
        ("CA", "NY"),
        ("AB", "CD"),
    )
    assert examples.known[:, 0].tolist() == [True, False, True]
    assert learn(text.replace("NA", '"NA"'))[0].features[0].categories == ("CA", "NA", "NY")


def test_rows_left_out_at_the_end_are_reported():
    notes = learn(SPELLINGS["totals and notes"], TARGETS)[1].notes
    assert notes.findings == ('2 rows at the end, from "Total", left out as totals or notes',)


def test_a_category_called_total_is_not_a_footer():
    schema, examples = learn("kind,x,y\nTotal,1,1\nPart,2,2\nTotal,3,3\n")
    assert len(examples.targets) == 3
    assert len(learn("grade,x,y\nGood,1,1\nPoor,2,2\nAverage,3,3\n")[1].targets) == 3
    assert matrix("kind,x\nPart,1\nTotal,2\n", schema).tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.usefixtures("blocks")
def test_any_text_that_the_standard_writer_saves_comes_back(seed):
    random = np.random.default_rng(seed)
    words = ["a" + "".join(random.choice(list('b",;\n\t é'), 4)) + "z" for _ in range(60)]
    numbers = random.normal(size=60) * 10.0 ** random.integers(-200, 200, 60)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=",;\t"[seed % 3])
    writer.writerows([("x", "note", "y"), *zip(numbers.tolist(), words, range(60), strict=True)])
    schema, examples = learn(text.getvalue(), features=["x"])
    assert_array_equal(examples.features[:, 0], numbers)
    batches = read_batches(text.getvalue().encode(), schema, keep=["note"])
    assert [word for batch in batches for word in batch.kept["note"]] == words


@pytest.mark.usefixtures("blocks")
def test_inch_marks_are_not_quotes():
    schema, examples = learn("size,y\n" + '5" pipe,1\nnone,2\n6" pipe,3\n7" pipe,4\n' * 25)
    assert schema.features[0].categories == ('5" pipe', '6" pipe', '7" pipe', "none")
    assert examples.features[:, 0].tolist() == [0, 3, 1, 2] * 25


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("n/a?,2,3", 'row 6001, column "a": "n/a\\?" is not a number'),
        ("1,2,oops", 'row 6001, column "y": "oops" is not a number'),
        ("1,2", 'row 6001, column "y": the row ends early'),
        ("1,2,3,4", "row 6001: it has 4 cells for 3 columns"),
        ('1,"2,3', "row 6001: this is not valid CSV"),
        ('"1,5",2,3', 'row 6001, column "a": "1,5" is not a number.*another decimal mark'),
    ],
)
@pytest.mark.parametrize("below", ["", "1,2,3\n"])
def test_a_fault_far_down_a_file_is_named(monkeypatch, line, message, below):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)
    good = "a,b,y\n" + "1.5,2,3\n4,5,6\n\n7,8,9\n" * 2000
    with pytest.raises(InputError, match=message):
        learn(f"{good}{line}\n{below}")
    if "oops" not in line:
        with pytest.raises(InputError, match=message):
            matrix(f"{good}{line}\n{below}", learn(good)[0])


def test_a_column_that_changes_far_down_is_read_as_a_whole(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)
    early = "".join(f"{row % 3};{row % 3};1,5;{row}\n" for row in range(4000))
    late = "".join(f"0,5;{'ABCDE'[row % 5]};1.234;{row}\n" for row in range(4000))
    schema, examples = learn("a;code;c;y\n" + early + late)
    assert schema.features[1].categories == tuple("012ABCDE")
    assert examples.features[[1, -1]].tolist() == [[1, 1, 1.5], [0.5, 7, 1234]]


def test_booleans_may_turn_to_other_words_far_down(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)
    early = "True,True,True,1\nFalse,False,False,2\n" * 2000
    schema, examples = learn(f"a,b,c,y\n{early}NA,yes,maybe,3\n")
    assert schema.feature_kinds == ("boolean", "boolean", "category")
    assert_array_equal(examples.features[-3:], [[1, 1, 1], [0, 0, 0], [np.nan, 1, 2]])


@pytest.mark.parametrize(
    ("early", "late", "separator"),
    [
        (["7", "12", "345"], "007", ","),
        (["7", "12", "345"], '"007"', ";"),
        (["7", "12", "345"], " 007", "\t"),
        (["7", "NA", ""], "007", ","),
        (["90210", "10001"], "02134", ","),
        (["7", "1e2"], "007", ","),
        (["7", ""], str(2**53 + 1), ","),
        (["7", "0.5"], str(-(2**53) - 1), ","),
        (["7", "1e30"], str(2**64 - 1), ","),
        ([str(2**53 + 1), str(2**53 + 2)], "0.5", ","),
        (["u", "v"], ' "w"', ","),
    ],
)
@pytest.mark.parametrize("column", range(3))
def test_cells_that_a_number_would_change_stay_as_written_however_far_down(
    monkeypatch, early, late, separator, column
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "_SURVEY_CELLS", 30)
    cells = [*early * 150, late, *early * 40]
    rows = [["a", "b", "c"]]
    for row, cell in enumerate(cells):
        rows.append([str(row), "01"])
        rows[-1].insert(column, cell)
    content = "\n".join(map(separator.join, rows)).encode()
    request = Request(ReadOptions(), Limits(), Conventions(None, Spelling()))
    table = open_source(content, request).whole(range(3), (), [0, 1])
    read = [(cell or "").strip() for cell in table.read(column)]
    assert read == [cell.strip(' "') for cell in cells]
    assert table.read(int(column == 0)).dtype != pl.String


def test_late_padded_codes_are_categories_classes_and_groups(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "_SURVEY_CELLS", 30)
    text = "a,g,y\n" + "7,7,7\n12,12,12\n" * 200 + "007,007,007\n"
    schema, examples = learn(text, group_column="g")
    assert schema.features[0].categories == schema.targets[0].classes == ("007", "12", "7")
    assert examples.groups[-3:].tolist() == [2, 1, 0]


def test_a_late_decimal_comma_settles_the_other_columns_as_an_early_one_does(monkeypatch):
    monkeypatch.setattr(delimited, "_SURVEY_CELLS", 30)
    rows, telling = "1.234,2,1\n5.678,3,2\n" * 50, '1.234,"2,5",3\n'
    for body in telling + rows, rows + telling:
        assert learn("a,b,y\n" + body)[1].features[0, 0] == 1234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b,y\n", "no rows"),
        (b"a,a,y\n1,2,3\n", '"a": the name appears twice'),
        (b"1,1,3\n4,5,6\n", "set header to false"),
        (b'a,y\n1,2\n3,"', "row 2: this is not valid CSV"),
        (b"a:b:y\n1:2:3\n", "set separator"),
        (b'// rows\n[{"a":1,"b":2},\n{"a":1,"b":2}]', "looks like JSON"),
        ("a,y\n1,2\n".encode("utf-16-le"), "set encoding"),
        (b"a,y\n\x81\x8d,2\n", "set encoding"),
        (gzip.compress(b"a,y\n1,2\n" * 99, mtime=0)[:-9], "damaged or cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "not valid as a workbook"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        learn(content)


def test_options_settle_what_is_not_detected():
    content = "y city\nx y city\n1  2 Омск\n3 4 Тула \n5 6 Омск\n".encode("cp1251")
    schema, examples = learn(content, encoding="cp1251", separator="space", skip_rows=1)
    assert schema.features[1].categories == ("Омск", "Тула")
    assert examples.features.tolist() == [[1, 0], [3, 1], [5, 0]]


def test_a_late_accent_is_decoded(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 30_000)
    text = "a,y\n" + "tea,1\n" * 20_000 + "café,2\ntea,3\n"
    for encoding in "utf-8", "cp1252":
        assert learn(text.encode(encoding))[0].features[0].categories == ("café", "tea")


def test_a_model_from_a_file_with_no_header_takes_its_layouts():
    content = "".join(f"id{row},{row % 2},{row}.5,{row % 3}\n" for row in range(30))
    schema, _ = learn(content, ["column_2"], header=False)
    assert schema.feature_names == ("column_3", "column_4")
    for text in "id7,1,7.5,2", "id7,7.5,2", "7.5,2", "u,v\n7.5,2", "column_4,column_3\n2,7.5":
        assert matrix(text, schema).tolist() == [[7.5, 2]]
    with pytest.raises(InputError, match="has 5 columns, but the model expects 2"):
        matrix("1,2,3,4,5\n", schema)


def test_a_first_row_that_pandas_may_have_numbered_must_be_declared():
    schema, _ = examples_from_arrays(np.eye(2), [1, 2], classify=False)
    with pytest.raises(InputError, match="set header"):
        matrix("0,1\n3,4\n", schema)
    assert matrix("0,1\n3,4\n", schema, header=True).tolist() == [[3, 4]]
    assert matrix("0,1\n3,4\n", schema, header=False).tolist() == [[0, 1], [3, 4]]


def test_in_a_file_of_one_column_a_blank_line_is_missing_and_a_comma_is_decimal():
    schema, _ = learn("x,y\n1,1\n2,2\n3,3\n")
    assert_array_equal(matrix("x\n\n1,5\n\n2,5\n", schema)[:, 0], [np.nan, 1.5, np.nan, 2.5])
    assert_array_equal(matrix("x\n\n1\n\n2\n", schema)[:, 0], [np.nan, 1, np.nan, 2])
    assert matrix("x\n", schema).shape == (0, 1)


@pytest.mark.parametrize("row", ["1,", "1,\n", '1,""', "1,NA"])
def test_the_last_cell_of_a_lone_row_may_be_empty(row):
    schema, _ = learn("a,b,y\n1,1,1\n2,2,2\n3,3,3\n")
    assert_array_equal(matrix(f"a,b\n{row}", schema), [[1, np.nan]])


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("header", [True, False])
def test_an_empty_row_of_features_gets_an_answer(place, header):
    schema, _ = examples_from_arrays(np.eye(2), [1, 2], classify=False)
    full = [[1, 2], [3, 4]]
    rows = np.insert(np.array(full, float), place, np.nan, axis=0)
    frame = pl.DataFrame(rows, schema.feature_names, nan_to_null=True).fill_nan(None)
    files = [frame.write_csv(include_header=header) + "\n"]
    if header and place < 2:
        files.append(workbook(rows=[frame.columns, *frame.rows()]))
    for content in files:
        assert_array_equal(matrix(content, schema), rows)
        assert_array_equal(matrix(content, schema, empty_rows="keep"), rows)
        assert_array_equal(matrix(content, schema, empty_rows="skip"), full)


@pytest.mark.parametrize("method", ["write_csv", "write_excel", "write_ndjson", "write_parquet"])
@pytest.mark.parametrize("place", range(2))
def test_an_empty_row_gets_an_answer_beside_other_columns_in_every_format(method, place):
    schema, _ = learn("a,b,y\n1,1,1\n2,2,2\n3,3,3\n")
    rows = [("r1", 1, 2), ("r2", 3, 4)]
    rows.insert(place, (None, None, None))
    frame = pl.DataFrame(rows, ["id", "a", "b"], orient="row")
    assert_array_equal(matrix(saved(frame, method), schema), frame["a", "b"].to_numpy())


@pytest.mark.usefixtures("blocks")
def test_blank_lines_and_a_run_of_empty_rows_at_the_end_are_only_layout():
    schema, _ = learn("a,b,y\n1,1,1\n,,\n2,2,2\n3,3,3\n")
    text = "id,a,b\n#1,,\n\n#2,1,\n"
    for ending in "\n\n", ",,\n" * 300, '"","",""\r\n' * 2, ",,\n" * 50 + "Source: tills,,\n":
        assert_array_equal(matrix(text + ending, schema), [[np.nan] * 2, [1, np.nan]])
    assert read_matrix(f"{text},,\n,,\n".encode(), schema).findings[0].startswith("2 empty rows")
    assert len(matrix(text + ",,\n" * 300, schema, empty_rows="keep")) == 302
    assert len(matrix(text + ",,\n" * 300 + "#3,1,2\n", schema)) == 303
    assert len(matrix("id,a,b\n#1,1,2\n#2,,\n", schema)) == 2


def test_a_dash_in_the_first_row_can_be_a_class_or_a_category():
    schema, _ = learn("a,b,y\nx,-,-\n-,+,+\n")
    assert schema.targets[0].classes == ("+", "-")
    assert matrix("a,b\n-,-\n", schema).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("trained", "first"),
    [
        ("yes,no", "yes,no"),
        ("yes,no", "NULL,N/A"),
        ("9:00,9:30", "8:00,8:30"),
        ("red,big", "RED,BIG"),
    ],
)
def test_the_first_row_of_a_file_with_no_header_is_predicted(trained, first):
    schema, _ = learn(f"{trained},1\n{trained},2\n", ["column_3"], header=False)
    assert len(matrix(f"{first}\n{trained}\n", schema)) == 2


def test_a_first_row_of_new_categories_is_not_taken_for_a_header_or_title():
    schema, _ = learn("red,big,1\nblue,small,2\n", ["column_3"], header=False)
    for first in "green,huge", "green,":
        with pytest.raises(InputError, match="may be names or values; set header"):
            matrix(f"{first}\nred,big\n", schema)
        found = matrix(f"{first}\nred,big\n", schema, header=False)
        assert_array_equal(found, [[np.nan] * 2, [1, 0]])


def test_paths_and_pipes_are_read_and_named(tmp_path):
    path = tmp_path / "data [1]*.xlsx"
    path.write_bytes(b"x^2,note,y\nx^," + b"a" * 200_000 + b",2\nu,b,3\nu,b,5\n")
    assert read_examples(path, ["y"])[0].features[0].categories == ("u", "x^")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        os.write(writing, CLEAN.encode())
        os.close(writing)
        assert_same(read_examples(f"/dev/fd/{reading}", TARGETS), EXPECTED)
    for absent in tmp_path, tmp_path / "absent.csv":
        with pytest.raises(InputError, match=f"cannot read .*{absent.name}"):
            read_examples(absent, ["y"])
