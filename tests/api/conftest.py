import pytest

from tests.api.serving import seed, serving
from tests.store import samples


@pytest.fixture(scope="session")
def regressor():
    return samples.regressor()


@pytest.fixture(scope="session")
def classifier():
    return samples.classifier()


@pytest.fixture(scope="session")
def server(tmp_path_factory, regressor, classifier):
    """No key, and the default limits."""
    models = tmp_path_factory.mktemp("open") / "models"
    seed(models, numbers=[regressor], kinds=[classifier])
    with serving(models) as server:
        yield server


@pytest.fixture(scope="session")
def strict_server(tmp_path_factory, regressor):
    """A key, and tight limits."""
    models = tmp_path_factory.mktemp("strict")
    seed(models, numbers=[regressor])
    limits = {
        "max_body_bytes": 10_000,
        "max_upload_bytes": 20_000,
        "max_answer_values": 100,
        "max_columns": 20,
        "max_json_depth": 4,
        "body_timeout_seconds": 1,
        "max_explain_seconds": 1e-9,
    }
    with serving(models, api_key="test-key", predict_key="second-key", **limits) as server:
        yield server
