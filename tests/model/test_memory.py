"""Resident memory is measured in a new process, since Rust's and C's allocations count too."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from manyleaf import Model
from tests import problems
from tests.model.test_file import rewritten

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads /proc"),
]

MEASURE = """
import re, sys
from manyleaf import Model, ModelFileError
from manyleaf.tables.rows import RowReader

def memory(kind="VmRSS"):
    return 1024 * int(re.findall(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[0])

def served():
    model = Model.from_bytes(data)
    row = ["unseen" if kind == "category" else 0 for kind in model.schema.feature_kinds]
    model.predict_encoded(RowReader(model.schema).matrix([row]))
    return model

data = sys.stdin.buffer.read()
"""
KEYS = dict.fromkeys(map(str, range(3000)), "x")
LONG = "k" * 30_000


def measured(data, code):
    done = subprocess.run([sys.executable, "-c", MEASURE + code], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return float(done.stdout)


@pytest.fixture(scope="module")
def stump():
    return problems.fit(*problems.make(outputs=1), n_estimators=1, max_depth=1)


def many_categories(document, _):
    words = [f"Shop {number:06}" for number in range(30_000)]
    document["table"]["features"][0].update(kind="category", categories=words)


def many_features(document, arrays):
    for name in ("features_edges", "features_counts", "typical", "spreads"):
        arrays[f"profile_{name}"] = arrays[f"profile_{name}"][:1].repeat(5000, axis=0)
    document["table"]["features"] = [{"name": f"feature {number}"} for number in range(5000)]


def long_report(document, arrays):
    document["report"]["scores"] = {f"output {number}": number / 7 for number in range(20_000)}
    arrays.update(rounds_curve=np.arange(100_000), training_curve=np.ones((100_000, 1)))


def many_parts(document, arrays):
    document["parts"] += [document["parts"][0] | {"trees": 0}] * 999
    arrays.update(scale=np.ones(1000), part_outputs=np.zeros(1000, np.int32))


def many_columns(document, arrays, count=10_000):
    """A stump on each."""
    document["parts"][0]["trees"] = count
    for name in ("left", "cover", "threshold", "missing_left", "gain", "values"):
        arrays[name] = np.tile(arrays[name], count)
    arrays.update(
        first_node=np.arange(count + 1, dtype=np.int32) * 3,
        feature=np.arange(count, dtype=np.int32),
        column_input=np.zeros(count, np.int32),
        column_kind=np.ones(count, np.uint8),
        table_start=np.zeros(count + 1, np.int64),
        sets=np.zeros((count, 32), np.uint8),
    )


@pytest.mark.parametrize(
    "change", [many_categories, many_features, long_report, many_parts, many_columns]
)
def test_nbytes_is_near_what_each_further_model_takes(stump, change):
    code = """
held = [served(), served()]
before = memory()
held += [served() for _ in range(5)]
print((memory() - before) / 5 / held[0].nbytes)
"""
    assert 0.65 < measured(rewritten(stump, change), code) < 1.35


def test_columns_of_categories_share_their_tables(stump):
    data = rewritten(stump, many_columns)
    assert Model.from_bytes(data).nbytes < 6 * len(data)


def test_row_cycles_counts_the_work_that_the_number_of_trees_hides(stump):
    def mix(document, arrays):
        document["parts"][0].update(width=10_000, mixes=True)
        arrays.update(values=np.ones(20_000, np.float32), scale=np.ones(10_000))

    assert Model.from_bytes(rewritten(stump, mix)).row_cycles > 100 * stump.row_cycles


def test_memory_is_flat_over_a_thousand_loads():
    model = problems.fit(*problems.make(), n_estimators=20, linear_term=True)
    code = """
for number in range(1100):
    before = memory() if number == 100 else before if number else 0
    served()
print(memory() - before)
"""
    assert measured(model.to_bytes(), code) < 500_000


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.update(parts=[{}] * 30_000),
        lambda d: d["table"]["features"][0].update(categories=[0] * 100_000),
        lambda d: d["report"].update(metrics={LONG: {"overall": 0, "outputs": KEYS}}),
        lambda d: d["report"].update(folds={LONG: KEYS}),
        lambda d: d["table"].update(
            task="multiclass", targets=[{"name": LONG, "classes": list(range(3000))}]
        ),
    ],
    ids=["empty parts", "bad categories", "bad values", "unknown keys", "output names"],
)
def test_a_small_file_is_refused_in_little_memory(stump, change):
    code = """
before = memory()
try:
    served()
except ModelFileError:
    print(memory("VmHWM") - before)
"""
    assert measured(rewritten(stump, lambda document, _: change(document)), code) < 20e6
