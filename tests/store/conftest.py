from contextlib import closing

import pytest

from manyleaf.store.folder import ModelsFolder
from manyleaf.store.registry import Registry
from tests.store.samples import regressor


@pytest.fixture(scope="session")
def model():
    return regressor()


@pytest.fixture
def folder(tmp_path):
    with closing(ModelsFolder(tmp_path / "models")) as folder:
        yield folder


@pytest.fixture
def registry(folder):
    return Registry(folder)
