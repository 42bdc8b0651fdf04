import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

MEASURE = """
import re
import numpy as np
from manyleaf import ManyleafRegressor

def peak_mib():
    return int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]) / 1024

random = np.random.default_rng(0)
X = random.normal(size=(2000, {features}))
Y = np.sin(X[:, :10]) @ random.normal(size=(10, 400))
model = ManyleafRegressor(preset="plain", max_depth=8, {params}).fit(X, Y).model_
print(peak_mib(), model.nbytes / 2**20)
"""


def peak_and_model_size(features, params):
    code = MEASURE.format(features=features, params=params)
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    return map(float, output.split())


@pytest.mark.parametrize("params", ["n_estimators=20", "n_estimators=1, sketch=0"])
def test_wide_deep_trees_with_many_outputs_fit_in_two_gigabytes(params):
    peak, _ = peak_and_model_size(500, params)
    assert peak < 2048


def test_a_large_model_is_held_once_while_it_is_trained():
    base, _ = peak_and_model_size(10, "n_estimators=1")
    peak, size = peak_and_model_size(10, "n_estimators=600, learning_rate=0.01")
    assert size > 150
    assert peak - base < 1.3 * size
