import re
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts

from manyleaf.api.app import create_api
from manyleaf.api.services import Services
from manyleaf.api.settings import Settings
from manyleaf.api.team import Member
from manyleaf.store.repository import Repository
from tests.api.serving import problem

HEALTH = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
# They hold no data, and are what asks for the key.
PAGES = {"/", "/console/access", "/console/main.js"}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """Every method and path that the application has, and some that it has not."""
    models = tmp_path_factory.mktemp("routes")
    with closing(Repository(models)) as folder:
        services = Services(Settings(models=models), folder, Member(None))
        found = [
            (method, re.sub(r"{\w+}", "x", route.path).replace("{name:path}", "main.js"))
            for route in iter_route_contexts(create_api(services).routes)
            for method in route.methods - {"HEAD"}
        ]
    assert {("POST", "/predict"), ("GET", "/jobs/x"), ("GET", "/openapi.json")} <= set(found)
    return [
        *found,
        ("GET", "/nowhere"),
        ("GET", "/healthz/x"),
        ("OPTIONS", "/predict"),
        ("POST", "/console/x"),
    ]


def assert_closed(server, routes, headers, status):
    for method, path in routes:
        request = server.build_request(method, path)
        request.headers.pop("Authorization", None)
        request.headers.update(headers)
        response = server.send(request)
        if path in HEALTH or (status == 401 and path in PAGES):
            assert response.status_code == 200
        else:
            problem(response, status)
            assert "access-control-allow-origin" not in response.headers


def assert_open(server, routes, headers):
    for method, path in routes:
        status = server.request(method, path, headers=headers).status_code
        assert status in (200, 400, 404, 405, 422), (method, path)


@pytest.mark.parametrize(
    "credentials",
    [None, "Bearer", "Bearer test-ke", "Bearer test-key2", "test-key", "Basic test-key"],
)
def test_with_a_key_every_route_but_health_needs_it(strict_server, routes, credentials):
    headers = {"Authorization": credentials} if credentials else {}
    assert_closed(strict_server, routes, headers, 401)


def test_a_wrong_key_is_told_how_to_authenticate(strict_server):
    response = strict_server.get("/models", headers={"Authorization": "Bearer ü".encode()})
    assert "Authorization: Bearer" in problem(response, 401)["detail"]
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_the_key_admits_a_request_that_came_through_a_proxy(strict_server, routes):
    assert_open(strict_server, routes, {"Host": "ml.example", "X-Forwarded-For": "192.0.2.1"})


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "site.example"},
        {"Host": "localhost.site.example"},
        {"Host": "127.0.0.1.site.example:8000"},
        {"Host": "site.example", "Origin": "http://site.example"},
        {"Origin": "https://site.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Host": "site.example"},
        {"X-Real-IP": "192.0.2.1"},
        {"Via": "1.1 gateway"},
    ],
    ids=str,
)
def test_without_a_key_every_route_but_health_refuses_foreign_requests(server, routes, headers):
    assert_closed(server, routes, headers, 403)


@pytest.mark.parametrize("host", ["localhost", "LocalHost:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_without_a_key_local_clients_and_the_services_own_pages_are_served(server, routes, host):
    assert_open(server, routes, {"Host": host})
    assert_open(server, routes, {"Host": host, "Origin": f"http://{host}"})


def test_the_second_key_can_only_predict_and_read_metrics(strict_server, routes):
    second = {"Authorization": "Bearer second-key"}
    allowed = [
        ("POST", "/predict"),
        ("GET", "/metrics"),
        *(own for own in routes if "/v2" in own[1]),
    ]
    assert_closed(strict_server, [route for route in routes if route not in allowed], second, 403)
    body = {"model": "numbers", "rows": [[1, 2, 3]]}
    assert strict_server.post("/predict", json=body, headers=second).status_code == 200
    assert strict_server.get("/metrics", headers=second).status_code == 200


@pytest.mark.parametrize("api_key", [None, "same"])
def test_a_second_key_needs_a_first_that_differs(api_key):
    with pytest.raises(ValueError, match="set MANYLEAF_API_KEY too"):
        Settings(api_key=api_key, predict_key="same")
