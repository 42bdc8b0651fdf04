import gzip
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from manyleaf.errors import InputError
from manyleaf.tables.arrays import examples_from_arrays
from manyleaf.tables.csv import examples_from_csv, matrix_from_csv
from manyleaf.tables.examples import DataOptions

CLEAN = b"a,b,y\n1.5,,cat\n-2,inf,dog\n3,4,cat\n"
FEATURES = [[1.5, np.nan], [-2, np.inf], [3, 4]]


def learn(source, **options):
    return examples_from_csv(source, ["y"], DataOptions(**options))


SCHEMA = learn(CLEAN)[0]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        b"\n" + CLEAN.replace(b"\n", b"\n\n"),
        CLEAN.replace(b",", b" , "),
        b'"a","b","y"\n"1.5","","cat"\n"-2","inf","dog"\n"3","4","cat"\n',
        b"a,b,y\n+15e-1,NaN,cat\n-2.0,Infinity,dog\n3.,4E0,cat\n",
    ],
)
def test_ordinary_spellings_of_a_file_read_alike(tmp_path, content):
    path = tmp_path / "data [1]*.csv"
    path.write_bytes(content)
    schema, examples = learn(path)
    assert schema == SCHEMA
    assert schema.outputs == ("y=cat", "y=dog")
    assert examples.targets.tolist() == [[0], [1], [0]]
    for matrix in (
        examples.features,
        matrix_from_csv(path, schema),
        matrix_from_csv(content, schema),
    ):
        assert_array_equal(matrix, FEATURES)


@pytest.mark.parametrize("seed", range(5))
def test_numbers_are_read_exactly(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(300, 3)) * 10.0 ** random.integers(-200, 200, (300, 3))
    lines = ["a,b,y", *(",".join(map(repr, row)) for row in table.tolist())]
    _, examples = learn("\n".join(lines).encode())
    assert_array_equal(np.hstack([examples.features, examples.targets]), table)


def test_a_stray_word_far_down_a_file_is_named():
    with pytest.raises(InputError, match=r'row 5001, column "a": "n/a\?" is not a number'):
        learn(b"a,y\n" + b"1,2\n" * 5000 + b"n/a?,3\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b,y\n", "no rows"),
        (b"a,b,y\n1,red,2\n", 'row 1, column "b": "red" is not a number.*leave it out'),
        (b"a,b,y\n1,2,3\n1,true,2\n", 'row 2, column "b": "true" is not a number'),
        (b'a,b,y\n1,"1,200",3\n', 'row 1, column "b": "1,200" is not a number'),
        (b"a,y\n1,2\n2,oops\n3,4\n", 'row 2, column "y": "oops" is not a number'),
        (b"a,y\n1,2\n2,\n", 'row 2, column "y": the target is missing'),
        (b"y,a,b\n1,2,3\n\n4,5\n6,7,8\n", 'row 2, column "b": the row ends early'),
        (b"y,a,b\n1,2,3\n4,5", 'row 2, column "b": the row ends early'),
        (b"a,b,y\n1,2,3\n4,5,6,7\n", "row 2: it has 4 cells for 3 columns"),
        (b"a,b,y\n1,2,3,4\n5,6,7,8\n", "row 1: it has 4 cells for 3 columns"),
        (b"a,a,y\n1,2,3\n", '"a": the name appears twice'),
        (b",a,y\n0,2,3\n", "column 1 has no name"),
        (b"a;b;y\n1,5;2;3\n", "separated by semicolons"),
        (b"a\tb\ty\n1\t2\t3\n", "separated by tabs"),
        (b"1,1,3\n4,5,6\n", "add a header line"),
        (b"Report,,\na,b,y\n1,2,3\n", "remove the lines above the header"),
        (b"a,b,y\r1,2,3\r", "LF or CRLF"),
        (b'a,y,b"\n1,2,3\n4,5,6"\n7,8,9\n', "quotes"),
        (b'a,y\n1,"x\n2,z\n', "quotes"),
        ("a,y\n1,café\n".encode("cp1252"), "not UTF-8"),
        pytest.param(b"a,y\n" + b"1,x\n" * 9000 + b"1,\xe9\n", "not UTF-8", id="late-latin-1"),
        (CLEAN.decode().encode("utf-16"), "not UTF-8"),
        pytest.param(gzip.compress(CLEAN), "not UTF-8", id="gzip"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        learn(content)


@pytest.mark.parametrize(
    ("width", "line", "message"),
    [
        (1000, b"\n", "60,000 blank lines"),
        (1000, b"1\n", "row 1, .* ends early"),
        (150_000, b"", "features are over the limit"),
        (250_000, b"", "columns are over the limit"),
    ],
)
def test_a_small_file_cannot_ask_for_a_huge_table(width, line, message):
    header = ",".join(["y", *(f"x{n}" for n in range(width))]).encode()
    with pytest.raises(InputError, match=message):
        learn(header + b"\n" + line * 60_000)


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    for path in tmp_path, tmp_path / "absent.csv":
        with pytest.raises(InputError, match=f"cannot read .*{path.name}"):
            learn(path)


def test_a_pipe_loses_no_rows():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        os.write(writing, CLEAN)
        os.close(writing)
        assert_array_equal(learn(f"/dev/fd/{reading}")[1].features, FEATURES)


def test_a_header_that_starts_like_a_zlib_stream_is_text(tmp_path):
    path = tmp_path / "squares.csv"
    path.write_bytes(b"x^2,y\n1,2\n4,3\n9,5\n")
    for source in path, path.read_bytes():
        schema, examples = learn(source)
        assert (schema.feature_names, examples.features.tolist()) == (("x^2",), [[1], [4], [9]])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("2 10 2", (2, 10)),
        ("007 7 010", ("007", "010", "7")),
        ("1 A 2.50", ("1", "2.50", "A")),
        ("TRUE false True", (False, True)),
    ],
)
def test_classes_keep_their_original_values(cells, classes):
    content = "a,y\n" + "".join(f"1,{cell}\n" for cell in cells.split())
    schema, _ = learn(content.encode(), task="multiclass")
    assert repr(schema.targets[0].classes) == repr(classes)


def test_only_a_boolean_feature_reads_true_and_false():
    schema, _ = learn(b"flag,a,y\ntrue,1,1\nFALSE,2,2\n,3,3\n")
    assert matrix_from_csv(b"flag,a\nTrue,5\n", schema).tolist() == [[1, 5]]
    assert matrix_from_csv(b"flag,a\n0,5\n", schema).tolist() == [[0, 5]]
    with pytest.raises(InputError, match='row 1, column "a": true is not a number'):
        matrix_from_csv(b"flag,a\ntrue,true\n", schema)


def test_prediction_matches_columns_by_name_and_ignores_the_rest():
    content = b',note,b,a\n0,"two\nlines",2,1\n1,,,\n'
    assert_array_equal(matrix_from_csv(content, SCHEMA), [[1, 2], [np.nan, np.nan]])
    with pytest.raises(InputError, match='column "b": not found'):
        matrix_from_csv(b"a,c\n1,2\n", SCHEMA)


def test_a_header_alone_predicts_to_zero_rows():
    assert matrix_from_csv(b"b,a\n", SCHEMA).shape == (0, 2)


def test_a_model_without_names_reads_by_position_but_needs_a_header():
    schema, _ = examples_from_arrays(np.eye(2), [1, 2], classify=False)
    assert matrix_from_csv(b"u,v\n1,2\n", schema).tolist() == [[1, 2]]
    with pytest.raises(InputError, match="add a header line"):
        matrix_from_csv(b"1,2\n3,4\n", schema)
    with pytest.raises(InputError, match="add a header line"):
        matrix_from_csv(b"true,NaN\nfalse,4\n", schema)


def test_an_unused_cell_may_be_very_long():
    text = f"note,y,x\n{'a' * 200_000},1.5,\nb,2.5,3\nc,3.5,4\n"
    _, examples = examples_from_csv(text.encode(), ["y"], DataOptions(ignore=["note"]))
    assert examples.targets[:, 0].tolist() == [1.5, 2.5, 3.5]
