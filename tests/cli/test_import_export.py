import json

import lightgbm
import numpy as np
import onnxruntime
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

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


def test_import_takes_xgboosts_marker_or_says_what_it_assumes(manyleaf, folder):
    marked = np.where(np.median(X) < X, -999, X)
    rows = xgboost.DMatrix(marked, X[:, 0], missing=-999)
    source = xgboost.train({"nthread": 1}, rows, 2)
    source.save_model("u.json")
    assert "NaN is assumed" in manyleaf("import u.json --out m.manyleaf").out
    assert "assumed" not in manyleaf("import u.json --missing -999 --out n.manyleaf").out
    assert_allclose(load("n.manyleaf").predict(marked)[:, 0], source.predict(rows), atol=1e-5)
