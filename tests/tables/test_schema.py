import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from manyleaf.tables.schema import Schema


def build(task, *classes, features=("x",)):
    return Schema.model_validate(
        {
            "task": task,
            "features": [{"name": name} for name in features],
            "targets": [{"name": f"y{i}", "classes": c} for i, c in enumerate(classes)],
        }
    )


def test_a_single_multiclass_target_has_one_label_per_row():
    schema = build("multiclass", ["a", "b", "c"])
    assert schema.labels(np.array([[0.1, 0.2, 0.7], [0.5, 0.4, 0.1]])) == ["c", "a"]
    assert schema.labels(np.empty((0, 3))) == []


def test_a_label_is_positive_above_one_half():
    schema = build("multilabel", ["no", "yes"], [0, 1])
    assert schema.labels(np.array([[0.51, 0.5], [0.2, 0.9]])) == [["yes", 0], ["no", 1]]


def test_json_and_pickle_keep_the_type_of_every_class():
    schema = build("multilabel", [0, 1], [0.0, 1.0], [False, True], ["0", "1"])
    positive = np.ones((1, 4))
    assert repr(schema.labels(positive)) == "[[1, 1.0, True, '1']]"
    copies = (
        Schema.model_validate_json(schema.model_dump_json()),
        pickle.loads(pickle.dumps(schema)),
    )
    for copy in copies:
        assert repr(copy.labels(positive)) == "[[1, 1.0, True, '1']]"
        assert copy == schema
        assert hash(copy) == hash(schema)
    assert schema != build("multilabel", [0, 1])


@pytest.mark.parametrize(
    ("task", "classes", "features", "message"),
    [
        ("regression", [[0, 1]], ["x"], "cannot have 2 classes"),
        ("multilabel", [[0, 1, 2]], ["x"], "cannot have 3 classes"),
        ("multiclass", [["a"]], ["x"], "cannot have 1 classes"),
        ("multiclass", [["b", "a"]], ["x"], "distinct, sorted and of one type"),
        ("multiclass", [[1, 1]], ["x"], "distinct, sorted and of one type"),
        ("multiclass", [[1, "a"]], ["x"], "distinct, sorted and of one type"),
        ("multiclass", [[1.0, np.inf]], ["x"], "finite"),
        ("regression", [], ["x"], "at least 1 item"),
        ("regression", [[]], [], "at least 1 item"),
        ("regression", [[]], [""], "at least 1 character"),
        ("regression", [[]], ["x", "x"], '"x" appears twice'),
    ],
)
def test_an_inconsistent_schema_is_refused(task, classes, features, message):
    with pytest.raises(ValidationError, match=message):
        build(task, *classes, features=features)


def test_only_a_regression_can_name_its_outputs():
    fields = {"features": [{"name": "x"}], "output_names": ["low", "high"]}
    schema = Schema(task="regression", targets=[{"name": "y"}], **fields)
    assert Schema.model_validate_json(schema.model_dump_json()).outputs == ("low", "high")
    with pytest.raises(ValueError, match="only a regression"):
        Schema(task="multilabel", targets=[{"name": "y", "classes": [0, 1]}], **fields)
