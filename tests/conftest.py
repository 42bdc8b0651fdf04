from contextlib import closing

import pytest

from manyleaf import ManyleafRegressor
from manyleaf.store.repository import Repository
from tests import problems
from tests.backends import BACKENDS, new_place


@pytest.fixture(scope="session")
def shop():
    """A model with every kind of feature, and its features."""
    frame = problems.shop()
    X, Y = frame.drop("ices", "coats"), frame.select("ices", "coats")
    return ManyleafRegressor(preset="plain", n_estimators=60, early_stopping=True).fit(
        X, Y
    ).model_, X


@pytest.fixture(params=BACKENDS)
def place(request, tmp_path):
    with new_place(request.param, tmp_path / "models") as place:
        yield place


@pytest.fixture
def repository(place):
    with closing(Repository(*place)) as repository:
        yield repository
