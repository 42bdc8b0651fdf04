"""A small model of every kind, and rows for each."""

from functools import cache

import numpy as np

from manyleaf import Model
from tests.model.fuzz.seeds import seed_files

KINDS = 12


@cache
def every_kind():
    files = seed_files()
    assert len(files) == KINDS
    return list(map(Model.from_bytes, files))


def rows_for(model, count):
    """Around each feature's training values, with gaps."""
    random, edges = np.random.default_rng(0), model.profile.features.edges
    columns = [
        random.integers(len(feature.categories), size=count)
        if feature.categories
        else random.choice(own[own < 1e300], count) + random.normal(size=count) / 4
        for feature, own in zip(model.schema.features, edges, strict=True)
    ]
    return np.where(random.random((count, len(columns))) < 0.1, np.nan, np.array(columns).T)
