import subprocess

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf import load
from tests.cli.commands import TRAIN, X, read_csv, running


def test_predict_writes_every_digit(manyleaf):
    manyleaf(TRAIN)
    header, rows = read_csv(manyleaf("predict m.manyleaf data.csv").out)
    assert header == ["u", "v"]
    assert_array_equal(np.array(rows, float), load("m.manyleaf").predict(X))


def test_predict_works_in_a_pipeline_that_closes_early(manyleaf):
    manyleaf(TRAIN)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with running("predict", "m.manyleaf", "-", **pipes) as process:
        process.stdin.write(b"a,b\n" + b"1,2\n" * 100_000)
        process.stdin.close()
        assert process.stdout.readline() == b"u,v\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_header_alone_predicts_to_a_header_alone(manyleaf, folder):
    manyleaf(TRAIN)
    (folder / "empty.csv").write_text("b,a\n")
    assert manyleaf("predict m.manyleaf empty.csv").out == "u,v\n"


def test_a_bad_cell_stops_predict_before_any_output(manyleaf, folder):
    manyleaf(TRAIN)
    (folder / "bad.csv").write_text("a,b\n1,2\n3,four\n")
    out, err = manyleaf("predict m.manyleaf bad.csv", status=1)
    assert out == ""
    assert 'row 2, column "b": "four" is not a number' in err


@pytest.mark.parametrize(
    ("name", "read"),
    [("p.csv", pl.read_csv), ("p.parquet", pl.read_parquet), ("p.npy", np.load)],
)
def test_out_is_written_whole_or_left_as_it_was(manyleaf, folder, name, read):
    manyleaf(TRAIN)
    assert manyleaf(f"predict m.manyleaf data.csv --out {name}") == ("", "")
    assert_array_equal(read(folder / name), load("m.manyleaf").predict(X))
    (folder / "bad.csv").write_text("a,b\n" + "1,2\n" * 1000 + "3,four\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "row 1001" in manyleaf(f"predict m.manyleaf bad.csv --out {name}", status=1).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_footer_that_gets_no_answer_is_named(manyleaf, folder):
    manyleaf(TRAIN)
    (folder / "new.csv").write_text("id,a,b\nx,1,2\ny,5,2\nTotal,6,4\n")
    output = manyleaf("predict m.manyleaf new.csv")
    assert (len(read_csv(output.out)[1]), "Total" in output.err) == (2, True)
