"""Large models, and the memory of the processes that hold them."""

import numpy as np
import psutil

from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params
from manyleaf.training.train import train
from tests.faults.form import MIB
from tests.store.samples import FEATURES, QUICK
from tests.tables.json_rows import examples_from_rows


def private_bytes(pid):
    """Resident memory without mapped files, which come and go with the page cache."""
    memory = psutil.Process(pid).memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def wide_model(outputs, rounds, seed):
    """Its size is in its leaves, which are quick to fit."""
    targets = [f"y{n}" for n in range(outputs)]
    rows = np.random.default_rng(seed).normal(size=(256, len(FEATURES) + outputs)).tolist()
    params = {"n_estimators": rounds, "max_depth": 10, "min_samples_leaf": 1, "reg_lambda": 0}
    schema, examples = examples_from_rows(rows, FEATURES + targets, targets, DataOptions())
    return train(schema, examples, Params.parse(QUICK | params))


def in_mib(readings):
    return " ".join(f"{own / MIB:.1f}" for own in readings)
