import json
import re

from tests.cli.commands import TRAIN, write_csv


def test_inspect_prints_importance_dependence_and_a_tree(manyleaf, folder):
    manyleaf(TRAIN)
    assert re.search(
        r"share of gain:\n  u  a \d+%.*\n  v  b \d+%", manyleaf("inspect m.manyleaf").out
    )
    out = manyleaf("inspect m.manyleaf data.csv --dependence a").out
    assert all(text in out for text in ("Held-out", "|SHAP|", "shuffling", "with a set to each"))
    assert len(json.loads(manyleaf("inspect m.manyleaf data.csv --json").out)["dependence"]) == 2
    lines = manyleaf("inspect m.manyleaf --tree 1 --depth 1").out.splitlines()
    assert [line.split()[0] for line in lines[3:]] == ["yes:", "no:"]
    write_csv(folder / "new.csv", a=[1, 2], b=[3, 4], u=["", ""], v=["", ""])
    assert "no permutation importance" in manyleaf("inspect m.manyleaf new.csv").out
    assert "needs rows" in manyleaf("inspect m.manyleaf --dependence a", status=1).err
