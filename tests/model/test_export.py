"""What other programs make of an exported model."""

import json
from dataclasses import replace

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import manyleaf
from manyleaf.core.leaves import DenseLeaves
from manyleaf.core.trees import Trees
from tests import naive, problems
from tests.model.kinds import KINDS, every_kind, rows_for


def run_onnx(model, path, X, dtype=np.float64):
    model.to_onnx(path, dtype)
    onnx.checker.check_model(path, full_check=True)
    session, features = onnxruntime.InferenceSession(path), model.schema.features
    if "category" not in model.schema.feature_kinds:
        return session.run(None, {"X": X.astype(dtype)})[0]
    inputs = {
        own.name: np.array([*own.categories, ""], object)[np.nan_to_num(cells, nan=-1).astype(int)]
        if own.categories
        else cells.astype(dtype)
        for own, cells in zip(features, X.T, strict=True)
    }
    return session.run(None, inputs)[0]


def check_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose((found - expected) / (np.ptp(expected, axis=0) + 1e-9), 0, atol=1e-5)


@pytest.mark.parametrize("kind", range(KINDS))
def test_onnxruntime_reproduces_every_kind_of_model(tmp_path, kind):
    model = every_kind()[kind]
    X = rows_for(model, 400)
    check_close(run_onnx(model, tmp_path / "m.onnx", X), model.predict_encoded(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_three_outputs_with_gaps_and_rows_on_a_threshold(tmp_path, dtype):
    X, Y = problems.make(outputs=3)
    model = problems.fit(X, Y + 1e9, n_estimators=10)
    nodes, rows = model.parts[0].trees.arrays, np.repeat(X, 4, axis=0)
    for row, node in enumerate(np.flatnonzero(nodes["left"] >= 0)):
        value = nodes["threshold"][node]
        rows[2 * row : 2 * row + 2, nodes["feature"][node]] = value, np.nextafter(value, np.inf)
    check_close(
        run_onnx(model, tmp_path / "m.onnx", rows, dtype), model.predict(rows.astype(dtype))
    )


def test_every_part_of_a_date_a_missing_marker_and_a_model_of_no_trees(tmp_path):
    random = np.random.default_rng(0)
    moments = np.datetime64("1960-01-01") + random.integers(0, 2 * 10**9, 3000).astype(
        "timedelta64[s]"
    )
    frame = pd.DataFrame({"at": moments, "level": random.choice([-200.0, 1, 2], 3000)})
    parts = frame["at"].dt
    y = (
        (parts.hour > 9)
        + (parts.day > 20) * 1.0
        + parts.month % 2
        + parts.day_of_week % 2
        + parts.day_of_year // 50
        + frame["level"] % 3
    )
    fitted = manyleaf.ManyleafRegressor(preset="plain", n_estimators=30).fit(
        frame, y, missing=["-200"]
    )
    X = np.column_stack([moments.astype(np.int64), frame["level"]])
    for model in (fitted.model_, fitted.model_.first_rounds(0)):
        check_close(run_onnx(model, tmp_path / "m.onnx", X), model.predict(frame))


def test_an_imported_model_with_codes_goes_on_to_onnx(tmp_path):
    X = np.random.default_rng(0).integers(-1, 30, (900, 2)).astype(float)
    source = lightgbm.train(
        {"verbose": -1, "min_data_per_group": 5},
        lightgbm.Dataset(X, np.sin(X).sum(axis=1), categorical_feature=[0]),
        5,
    )
    check_close(
        run_onnx(manyleaf.from_lightgbm(source), tmp_path / "m.onnx", X)[:, 0], source.predict(X)
    )


@pytest.mark.parametrize("kind", range(KINDS))
def test_the_json_dump_holds_all_that_a_prediction_needs(tmp_path, kind):
    model = every_kind()[kind]
    model.to_json(tmp_path / "m.json")
    dump, X = json.loads((tmp_path / "m.json").read_bytes()), rows_for(model, 20)
    names = [feature["name"] for feature in dump["features"]]
    keys = [(column.input, column.kind) for column in model.columns]
    scores = np.tile(dump["offset"], (len(X), 1))
    for score, row, derived in zip(scores, X, naive.derived(model, X), strict=True):
        for tree in dump["trees"]:
            node = tree["nodes"][0]
            while "values" not in node:
                value = row[at := names.index(node["feature"])]
                if np.isnan(value):
                    way = "missing"
                elif "in" in node:
                    way = (
                        "yes"
                        if dump["features"][at]["categories"][int(value)] in node["in"]
                        else "no"
                    )
                else:
                    value = derived[keys.index((at, node["part"]))] if "part" in node else value
                    way = "yes" if value <= node["at_most"] else "no"
                node = tree["nodes"][node[way]]
            score[list(map(dump["outputs"].index, tree["outputs"]))] += node["values"]
        if terms := dump.get("linear_terms"):
            cells = [
                np.clip(row[names.index(t["feature"])], t["low"], t["high"]) - t["centre"]
                for t in terms
            ]
            score += np.clip(
                np.nan_to_num(cells) @ [t["weights"] for t in terms], *dump["linear_limits"]
            )
    check_close(scores, model.raw_scores(X))


def test_two_splits_with_equal_leaves_keep_their_ways_for_a_missing_category(tmp_path):
    frame = pd.DataFrame({"kind": list("abcd") * 50})
    model = problems.fit(frame, np.tile([9.0, 3, 0, 0], 50), n_estimators=1, max_depth=2)
    (part,) = model.parts
    arrays = {name: array[:5].copy() for name, array in part.trees.arrays.items()}
    # b goes left, and then c and the gaps go left, to a leaf of the same value.
    arrays["left"][:], arrays["feature"][:] = [1, -1, 3, -1, -1], [0, -1, 0, -1, -1]
    arrays["missing_left"][:], arrays["sets"][:] = [0, 0, 1, 0, 0], 0
    arrays["sets"][:, 0] = 0b10, 0b100
    leaves = DenseLeaves.copied_from(np.array([[1], [1], [-1]], np.float32))
    model = model.changed(parts=[replace(part, trees=Trees(arrays), leaves=leaves)])
    X = np.array([[0], [1], [2], [np.nan]])
    check_close(run_onnx(model, tmp_path / "m.onnx", X), model.predict_encoded(X))
