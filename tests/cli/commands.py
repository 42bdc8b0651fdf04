"""What the tests of the command line share."""

import csv
import io
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

COMMAND = [sys.executable, "-m", "manyleaf.cli"]
TRAIN = "train data.csv --targets u,v --out m.manyleaf --n-estimators 20"
X = np.random.default_rng(0).normal(size=(200, 2))


def write_csv(path, **columns):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([columns, *zip(*columns.values(), strict=True)])


def read_csv(text):
    header, *rows = csv.reader(io.StringIO(text))
    return header, rows


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([*COMMAND, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()
