import json
import os

import numpy as np
import orjson
import pytest
import safetensors.numpy

import manyleaf
from manyleaf import Model, ModelFileError
from manyleaf.model import container
from tests import problems


@pytest.fixture(scope="module")
def model():
    X, Y = problems.make()
    return problems.fit(X, Y, n_estimators=3, max_depth=2, early_stopping=True)


def rewritten(model, change):
    """The model's file with a valid checksum, after `change(document, arrays)`."""
    document, arrays = container.unpack(model.to_bytes())
    arrays = {name: array.copy() for name, array in arrays.items()}
    change(document, arrays)
    return container.pack(document, arrays)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("task", problems.TASKS)
def test_a_saved_model_comes_back_whole(tmp_path, task):
    X, Y = problems.make(task)
    saved = problems.fit(X, Y, task, preset="auto")
    saved.save(tmp_path / "m.manyleaf")
    loaded = manyleaf.load(tmp_path / "m.manyleaf")
    np.testing.assert_array_equal(loaded.predict(X), saved.predict(X))
    np.testing.assert_array_equal(loaded.curves.validation, saved.curves.validation)
    assert (loaded.schema, loaded.report) == (saved.schema, saved.report)
    assert loaded.to_bytes() == saved.to_bytes()


def test_the_file_is_plain_safetensors(model):
    values = safetensors.numpy.load(model.to_bytes())["values"]
    np.testing.assert_array_equal(values, model.parts[0].leaves.values.ravel())


def test_a_file_cut_anywhere_is_refused(model):
    data = model.to_bytes()
    for size in range(len(data)):
        with pytest.raises(ModelFileError, match="damaged"):
            Model.from_bytes(data[:size])


def test_a_bit_flipped_anywhere_is_refused(model):
    data = model.to_bytes()
    for place in range(len(data)):
        damaged = bytearray(data)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(ModelFileError, match="damaged"):
            Model.from_bytes(damaged)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("left", 7, 1000, "tree 1, node 0: the child index is out of range"),
        ("left", 0, -2, "child index is out of range"),
        ("left", 1, 1, "child index is out of range"),
        ("left", 2, 3, "already has a parent"),
        ("left", 0, 3, "no split leads"),
        ("feature", 0, 6, "feature index is out of range"),
        ("feature", 0, -1, "feature index is out of range"),
        ("threshold", 0, np.nan, "threshold is not a number"),
        ("missing_left", 0, 2, "not 0 or 1"),
        ("first_node", 1, 10**9, "tree 0: the range of nodes"),
        ("first_node", 0, -1, "do not cover"),
        ("column_input", 0, 6, "input or kind is out of range"),
        ("column_kind", 0, 11, "input or kind is out of range"),
        ("column_kind", 0, 9, "table has the wrong size"),
        ("column_kind", 0, 2, "table has the wrong size"),
        ("column_kind", 0, 8, "table has the wrong size"),
        ("column_kind", range(6), 1, "number of sets does not match"),
        ("table_start", 1, 5, "table has the wrong size"),
        ("table_start", 6, 5, "do not cover their tables"),
        ("part_outputs", 0, 3, "names an output that is out of range"),
        ("values", 0, np.nan, "'values' holds a value that is not finite"),
        ("values", 0, 3e38, "sums could overflow"),
        ("scale", 0, np.inf, "'scale' holds a value that is not finite"),
    ],
)
def test_a_bad_value_under_a_valid_checksum_is_refused_by_name(model, name, place, value, message):
    data = rewritten(model, lambda _, arrays: arrays[name].put(place, value))
    with pytest.raises(ModelFileError, match=message):
        Model.from_bytes(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, a: d.update(format=2), "format 2.*upgrade"),
        (lambda d, a: d.update(links=[["identity", 2]]), "links do not cover"),
        (lambda d, a: d.update(links=[["cube", 3]]), "field links"),
        (lambda d, a: d["table"].update(features=[]), "field table.features"),
        (lambda d, a: a.update(column_kind=a["column_kind"][1:]), "columns differ in length"),
        (lambda d, a: a.pop("cover"), "'cover' is missing"),
        (lambda d, a: a.update(extra=np.zeros(1)), "'extra' is not part"),
        (lambda d, a: a.update(left=a["left"].astype(np.int64)), "'left' is int64"),
        (lambda d, a: a.update(feature=a["feature"][1:]), "'feature' is int32"),
        (lambda d, a: a.update(values=a["values"][1:]), "'values' is too short"),
        (lambda d, a: a.update(scale=np.ones(4)), "'scale' is too long"),
        (lambda d, a: d["parts"][0].update(first_round=2**31 - 1), "field parts.0.first_round"),
        (lambda d, a: (a["scale"].fill(1e308), a["values"].fill(9)), "answers could overflow"),
        (lambda d, a: a["offset"].fill(-1.7e308), "answers could overflow"),
        (lambda d, a: d["report"].update(rows=str(2**64)), "field report.rows"),
        (lambda d, a: d["report"].update(metric="\ud800"), "header cannot be read.*surrogate"),
        (lambda d, a: d["report"]["params"].update(x=np.nan), "header cannot be read"),
        (lambda d, a: d["report"]["params"].update(x=nested(9)), "report.params: it is nested"),
        (lambda d, a: d.update(format=nested(500)), r"format \[\[.*upgrade"),
        (lambda d, a: d.update(links=[["sort", 101]]), "sort covers over 100"),
        (lambda d, a: d["table"]["spelling"].update(missing=["x"] * 1001), "over 1,000 markers"),
        (lambda d, a: d["table"].update(colour=1), "field table: 'colour' is not part"),
        (lambda d, a: d["parts"][0].update(trees=2), "'first_node' is int32"),
        (lambda d, a: d["parts"][0].update(sparse=True), "'leaf_sizes' is too short"),
        (
            lambda d, a: (d["parts"][0].update(width=1), a.update(values=a["values"][::3])),
            "differ in width",
        ),
    ],
)
def test_a_bad_field_under_a_valid_checksum_is_refused_by_name(model, change, message):
    with pytest.raises(ModelFileError, match=message):
        Model.from_bytes(rewritten(model, change))


@pytest.mark.parametrize(("name", "value"), [("value_column", 40), ("leaf_sizes", 3)])
def test_bad_sparse_leaves_are_refused_by_name(name, value):
    sparse = problems.fit(*problems.make(outputs=40), n_estimators=2, leaf_outputs=2)
    with pytest.raises(ModelFileError, match=r"'value_column' is out of|'values' is too short"):
        Model.from_bytes(rewritten(sparse, lambda _, arrays: arrays[name].put(0, value)))


@pytest.mark.parametrize(
    ("params", "sizes"),
    [
        ({"linear_term": True}, {"offset": 8e307, "linear_limits": 1.7e308}),
        ({"principal_components": 3}, {"values": 1, "scale": 8e307}),
        ({"output_groups": "per_output"}, {"values": 1, "scale": 8e307, "part_outputs": 0}),
    ],
)
def test_terms_that_overflow_only_together_are_refused(params, sizes):
    model = problems.fit(*problems.make(), n_estimators=1, **params)
    data = rewritten(model, lambda _, arrays: [arrays[k].fill(v) for k, v in sizes.items()])
    with pytest.raises(ModelFileError, match="answers could overflow"):
        Model.from_bytes(data)


def test_a_classifier_with_margins_is_refused():
    model = problems.fit(*problems.make("binary"), "binary", n_estimators=1)
    data = rewritten(model, lambda _, arrays: arrays.update(margins=np.ones((52, 2))))
    with pytest.raises(ModelFileError, match="'margins' is only for a regression"):
        Model.from_bytes(data)


def test_more_columns_than_the_predictor_can_number_are_refused(model):
    def widen(_, arrays):
        for name, extra in (("column_input", 0), ("column_kind", 0), ("table_start", 1)):
            arrays[name] = np.zeros(4_000_001 + extra, arrays[name].dtype)

    with pytest.raises(ModelFileError, match="over 4,000,000 columns"):
        Model.from_bytes(rewritten(model, widen))


def test_a_huge_whole_number_in_the_report_can_still_be_written_as_json(model):
    data = rewritten(model, lambda document, _: document["report"]["params"].update(x=2**70))
    assert orjson.loads(orjson.dumps(Model.from_bytes(data).report.params))["x"] == 2**70


def test_load_names_the_file(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(ModelFileError, match=r"notes\.txt is not a usable model file"):
        manyleaf.load(tmp_path / "notes.txt")


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "m.manyleaf"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*m\.manyleaf"):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_saving_keeps_the_files_permissions(model, tmp_path):
    path = tmp_path / "m.manyleaf"
    path.touch(0o600)
    model.save(path)
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (0o600, model.to_bytes())


def test_saving_to_a_pipe_writes_into_it(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        model.save(tmp_path / "pipe")
        assert pipe.read() == model.to_bytes()
