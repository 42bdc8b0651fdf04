import pytest

from manyleaf import ManyleafRegressor
from tests import problems


@pytest.fixture(scope="session")
def shop():
    """A model with every kind of feature, and its features."""
    frame = problems.shop()
    X, Y = frame.drop("ices", "coats"), frame.select("ices", "coats")
    return ManyleafRegressor(preset="plain", n_estimators=60, early_stopping=True).fit(
        X, Y
    ).model_, X
