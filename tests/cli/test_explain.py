import polars as pl
from numpy.testing import assert_array_equal

from manyleaf import load
from tests import problems
from tests.cli.commands import read_csv


def test_explain_writes_a_line_for_each_driver_and_no_name_becomes_a_formula(manyleaf, folder):
    table = problems.shop(100).rename({"heat": "=1+1"}).with_row_index("id")
    table.with_columns(pl.col("town").replace("Oslo", "@home")).write_csv(folder / "shop.csv")
    manyleaf("train shop.csv --targets ices,coats --ignore id --out m.manyleaf --preset plain")
    header, rows = read_csv(manyleaf("explain m.manyleaf shop.csv --top 4 --keep id").out)
    assert ",".join(header) == "id,row,output,prediction,base,rank,feature,value,contribution"
    found = load("m.manyleaf").explain(pl.read_csv(folder / "shop.csv"), 4)
    drivers = [driver for row in found for output in row for driver in output["drivers"]]
    assert [float(row[-1]) for row in rows] == [own["contribution"] for own in drivers]
    assert rows[-1][:3] == ["99", "100", "coats"]
    assert {"'=1+1", "'@home", "true", "2024-01-01"} <= {cell for row in rows for cell in row}

    manyleaf("explain m.manyleaf shop.csv --values open=no --outputs ices --out o.parquet")
    changes = pl.read_parquet(folder / "o.parquet")
    assert set(changes["set_to"]) == {"false"}
    assert_array_equal(changes["change"] < -5, table["open"])


def test_explain_keeps_columns_and_notes_what_it_left_out_as_predict_does(manyleaf, folder):
    problems.shop(100).write_csv(folder / "shop.csv")
    manyleaf("train shop.csv --targets ices --features heat,town --out m.manyleaf --preset plain")
    (folder / "new.csv").write_text("id,heat,town\nx,1,Atlantis\ny,5,Oslo\nTotal,6,\n")
    out, err = manyleaf("explain m.manyleaf new.csv --top 1 --keep id --keep id")
    assert [row[:2] for row in read_csv(out)[1]] == [["x", "1"], ["y", "2"]]
    assert err == manyleaf("predict m.manyleaf new.csv").err
    assert '"Total"' in err
    assert '1 in "town"' in err
