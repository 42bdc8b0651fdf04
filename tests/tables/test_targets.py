import math

import numpy as np
import pytest

from manyleaf.errors import InputError
from manyleaf.tables.limits import MAX_CLASSES, MAX_OUTPUTS
from manyleaf.tables.options import DataOptions
from tests.tables.json_rows import examples_from_rows


def learn(task=None, **targets):
    rows = [[index, *cells] for index, cells in enumerate(zip(*targets.values(), strict=True))]
    return examples_from_rows(rows, ["x", *targets], list(targets), DataOptions(task=task))


@pytest.mark.parametrize(
    ("targets", "task", "outputs"),
    [
        ({"y": [1, 2, 3]}, "regression", ["y"]),
        ({"y": [7, 7, 7]}, "regression", ["y"]),
        ({"y": [1.5, 2, 3], "z": [0, 1, 0]}, "regression", ["y", "z"]),
        ({"y": [2, 4, 2], "z": [7, 7, 7]}, "regression", ["y", "z"]),
        ({"y": [4, 2, 4]}, "multiclass", ["y=2", "y=4"]),
        ({"y": [True, False, True]}, "multiclass", ["y=false", "y=true"]),
        ({"y": ["b", "c", "a"]}, "multiclass", ["y=a", "y=b", "y=c"]),
        ({"y": ["2", "0", "1"]}, "regression", ["y"]),
        ({"y": ["$1", "$2", "$3"]}, "regression", ["y"]),
        ({"y": [0, None, 1]}, "multiclass", ["y=0", "y=1"]),
        ({"y": list("abc"), "z": [0, 1, 0]}, "multiclass", ["y=a", "y=b", "y=c", "z=0", "z=1"]),
        ({"y": [0, 1, 1], "z": ["no", "yes", "no"]}, "multilabel", ["y", "z"]),
    ],
)
def test_the_task_is_inferred_from_the_targets(targets, task, outputs):
    schema, _ = learn(**targets)
    assert (schema.task, list(schema.outputs)) == (task, outputs)


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (0.0, 1.0), (False, True), (-1, 1), ("n", "y")])
def test_a_label_that_never_changes_is_still_a_label(no, yes):
    schema, examples = learn(varies=[no, yes, no], never=[no] * 3, always=[yes] * 3)
    assert schema.task == "multilabel"
    assert [repr(target.classes) for target in schema.targets] == [repr((no, yes))] * 3
    assert examples.targets.tolist() == [[0, 0, 1], [1, 0, 1], [0, 0, 1]]


def test_task_overrides_the_inference():
    assert learn("regression", y=[0, 1, 0])[1].targets.tolist() == [[0], [1], [0]]
    assert learn("multiclass", y=[3, 1, 2])[0].outputs == ("y=1", "y=2", "y=3")
    assert learn("multiclass", y=["NA", "EU", "AF"])[0].outputs == ("y=AF", "y=EU", "y=NA")
    assert learn("multilabel", y=[0, 1, 0])[0].outputs == ("y",)


def test_regression_targets_keep_full_precision():
    values = [1e9 + 1e-6, 1e9, 1e-300]
    assert learn(y=values)[1].targets[:, 0].tolist() == values


@pytest.mark.parametrize("seed", range(10))
def test_class_positions_lead_back_to_the_original_values(seed):
    random = np.random.default_rng(seed)
    pools = [list(range(-150, 150)), [0.5, 1.0, 4.5], ["é", "Z", "a", "=1+1"], [True, False]]
    targets = {
        f"y{index}": [pool[i] for i in random.integers(len(pool), size=900)]
        for index, pool in enumerate(pools)
    }
    schema, examples = learn("multiclass", **targets)
    certain = np.hstack(
        [np.eye(len(t.classes))[examples.targets[:, i]] for i, t in enumerate(schema.targets)]
    )
    original = [list(row) for row in zip(*targets.values(), strict=True)]
    assert repr(schema.labels(certain)) == repr(original)


@pytest.mark.parametrize(
    ("task", "targets", "message"),
    [
        (None, {"y": [1, 2], "z": [None, None]}, 'column "z": the target has no values'),
        (None, {"y": [1, -math.inf, 3]}, 'row 2, column "y": the target is -Infinity'),
        (None, {"y": [1, "two", 3]}, 'row 2, column "y": "two" is not a number.*set task'),
        (None, {"y": [1, True, 3]}, 'row 2, column "y": "true" is not a number'),
        (None, {"y": [[1], [2]]}, 'column "y": it holds lists'),
        (None, {"y": [f"note {n}b{n}" for n in range(40)]}, "nearly every row has its own text"),
        (None, {"y": list("aba"), "z": [1, 2, 3]}, '"y" holds classes.*"z" holds numbers'),
        (None, {"y": ["2024-01-01", "2024-01-02"]}, "the target holds dates"),
        ("regression", {"y": [1, 2], "z": [None, "NA"]}, 'column "z": the target has no values'),
        ("multilabel", {"y": [0, 1], "z": [None, None]}, 'column "z": the target has no values'),
        (None, {"y": ["a", "a"]}, 'only one class, "a"'),
        ("multiclass", {"y": ["a=b", "c"], "y=a": ["b", "d"]}, '"y=a=b" appears twice'),
        ("multiclass", {"y": [n / 7 for n in range(40)]}, "use regression"),
        ("multiclass", {"y": list(range(MAX_CLASSES + 1))}, "over the limit of 5,000 classes"),
        ("multiclass", {name: list(range(4000)) for name in "uvw"}, "over the limit of 10,000"),
        ("multilabel", {"y": [0, 1, 2]}, "a label has two values, but this has 0, 1, 2"),
        ("regression", {"y": ["a", "b"]}, 'row 1, column "y": "a" is not a number'),
        ("regression", {"y": [1, True, 3]}, 'row 2, column "y": "true" is not a number'),
        (None, {f"y{n}": [1] for n in range(MAX_OUTPUTS + 1)}, "over the limit of 10,000"),
    ],
)
def test_unusable_targets_are_refused(task, targets, message):
    with pytest.raises(InputError, match=message):
        learn(task, **targets)


@pytest.mark.parametrize("gap", [None, math.nan, "", "N/A"])
@pytest.mark.parametrize(
    ("cells", "encoded"), [([5.5, 7, 9], [5.5, 7, 9]), ([4, 2, 4], [1, 0, 1]), ("cab", [2, 0, 1])]
)
def test_a_missing_target_is_masked_for_every_task(gap, cells, encoded):
    _, examples = learn(y=[gap, *cells], z=[*cells, cells[0]])
    assert examples.targets[:, 0].tolist() == [0, *encoded]
    assert examples.known.tolist() == [[False, True], *[[True, True]] * 3]
    assert "1 of 8 target cells are missing" in examples.notes.findings[0]
    assert learn(y=cells)[1].known is None


@pytest.mark.parametrize("written", ["{} 万", "{} zł", "{}km/h", "PLN {}", "{}:00:00"])
@pytest.mark.parametrize("prices", [range(290, 500, 7), [290, 450, 510] * 10])
def test_amounts_in_one_unit_are_regressed(written, prices):
    schema, examples = learn(None, y=[written.format(price) for price in prices])
    assert schema.task == "regression"
    scale = 3600 if ":" in written else 1
    assert examples.targets.ravel().tolist() == [scale * price for price in prices]


@pytest.mark.parametrize(
    ("forms", "named"),
    [
        (["{} 万", "{} 亿"], '"万", "亿"'),
        (["{}", "{}k"], '"k"'),
        (["Ksh {}"], '"Ksh"'),
        (["USD{}"], '"USD"'),
    ],
)
def test_amounts_that_cannot_be_put_on_one_scale_are_refused_by_their_units(forms, named):
    prices = [forms[n % len(forms)].format(290 + 7 * n) for n in range(30)] * 2
    with pytest.raises(InputError, match=f"numbers with units .{named}"):
        learn(None, y=prices)


@pytest.mark.parametrize(
    ("task", "classes"),
    [
        (None, [f"class {n}" for n in range(10, 40)]),
        (None, ["1 star", "2 stars", "3 stars"]),
        (None, ["1A", "2A", "3A"]),
        (None, ["4th", "5th", "6th"]),
        (None, ["36 months", "60 months"]),
        ("multiclass", [f"{n} kg" for n in range(10, 40)]),
    ],
)
def test_numbered_classes_stay_as_they_are_written(task, classes):
    assert learn(task, y=classes * 3)[0].targets[0].classes == tuple(classes)
