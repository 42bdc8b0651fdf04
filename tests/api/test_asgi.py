"""The application under another ASGI server than uvicorn."""

import asyncio
import json
import socket
from contextlib import closing

import pytest
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from manyleaf.api.app import create_app
from manyleaf.api.services import Services
from manyleaf.api.settings import Settings
from manyleaf.api.team import Leader
from manyleaf.store.repository import Repository
from tests.api.serving import seed
from tests.faults.traffic import predictions_of

ROWS = [[1, 2, 3]]


@pytest.fixture(scope="module")
def services(tmp_path_factory, regressor):
    seed(models := tmp_path_factory.mktemp("asgi"), numbers=[regressor])
    settings = Settings(models=models)
    with closing(Repository(models)) as repository, socket.socket() as unused:
        services = Services(settings, repository, Leader(settings, unused))
        yield services
        services.catalog.close()


def test_starlettes_test_client_gets_predictions(services, regressor):
    tensor = {"name": "x", "shape": [1, 3], "datatype": "FP64", "data": ROWS}
    with TestClient(create_app(services), base_url="http://localhost") as client:
        answer = client.post("/predict", json={"model": "numbers", "rows": ROWS})
        assert answer.json()["predictions"] == predictions_of(regressor, ROWS)
        inferred = client.post("/v2/models/numbers/infer", json={"inputs": [tensor]})
        assert inferred.json()["outputs"][0]["data"] == predictions_of(regressor, ROWS)[0]
        with pytest.raises(WebSocketDisconnect), client.websocket_connect("/predict"):
            pass


@pytest.mark.parametrize(("model", "status"), [("numbers", 200), ("absent", 404)])
def test_every_key_that_asgi_makes_optional_may_be_left_out(services, model, status):
    body = json.dumps({"model": model, "rows": ROWS}).encode()
    scope = {"type": "http", "method": "POST", "path": "/predict", "query_string": b""}
    scope["headers"] = [(b"host", b"localhost")]

    async def exchange():
        received, sent = asyncio.Queue(), asyncio.Queue()
        received.put_nowait({"type": "http.request", "body": body, "more_body": True})
        received.put_nowait({"type": "http.request"})
        await create_app(services)(scope, received.get, sent.put)
        return sent.get_nowait()["status"]

    assert asyncio.run(exchange()) == status


def test_a_health_check_that_is_not_ready_counts_as_no_error(services):
    client = TestClient(create_app(services), base_url="http://localhost")
    assert [client.get(path).status_code for path in ("/readyz", "/v2/health/ready")] == [503] * 2
    assert services.tally.snapshot()["counters"]["errors"]["503"] == 0
