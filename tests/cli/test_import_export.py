import json

import lightgbm
import onnxruntime
from numpy.testing import assert_array_equal

from manyleaf import load
from tests.cli.commands import TRAIN, X


def test_import_merges_files_and_export_writes_onnx_and_json(manyleaf, folder):
    for name, y in (("u", X[:, 0]), ("v", X[:, 1])):
        lightgbm.train(
            {"verbose": -1}, lightgbm.Dataset(X, y, feature_name=["a", "b"]), 2
        ).save_model(f"{name}.txt")
    assert (
        '4 trees on 2 features, for "u", "v"' in manyleaf("import u.txt v.txt --out m.manyleaf").out
    )
    assert "imported from LightGBM" in manyleaf("inspect m.manyleaf").out
    assert "cannot be continued" in manyleaf(f"{TRAIN} --init-model m.manyleaf", status=1).err
    assert (
        "data.csv: the file is of no known"
        in manyleaf("import data.csv --out n.manyleaf", status=1).err
    )
    for suffix in ("onnx", "json"):
        manyleaf(f"export m.manyleaf --out m.{suffix}")
    assert_array_equal(
        onnxruntime.InferenceSession("m.onnx").run(None, {"X": X})[0], load("m.manyleaf").predict(X)
    )
    assert len(json.loads((folder / "m.json").read_text())["trees"]) == 4
