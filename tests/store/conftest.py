import pytest

from manyleaf.store.registry import Registry
from tests.store.samples import regressor


@pytest.fixture(scope="session")
def model():
    return regressor()


@pytest.fixture
def registry(repository):
    return Registry(repository)
