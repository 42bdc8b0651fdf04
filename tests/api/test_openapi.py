import json
import re


def test_every_route_is_described_and_every_reference_resolves(strict_server):
    def with_distinct_keys(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    document = strict_server.get("/openapi.json").json(object_pairs_hook=with_distinct_keys)
    paths = document["paths"]
    assert {
        "/predict",
        "/train",
        "/datasets",
        "/jobs/{id}",
        "/models/{name}",
        "/metrics",
    } <= paths.keys()
    used = set(re.findall(r'"\$ref": "#/components/schemas/([^"]+)"', json.dumps(document)))
    assert (
        {"PredictRequest", "Params", "Problem"} <= used <= document["components"]["schemas"].keys()
    )
    assert "HTTPValidationError" not in used
    unsecured = {path for path in paths for call in paths[path].values() if "security" not in call}
    assert unsecured == {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}


def test_the_examples_work_as_they_stand(server):
    paths = server.get("/openapi.json").json()["paths"]

    def examples(part):
        return [e["value"] for e in part["content"]["application/json"]["examples"].values()]

    (order,) = examples(paths["/train"]["post"]["requestBody"])
    assert server.outcome(server.post("/train", json=order))["status"] == "succeeded"
    predict = paths["/predict"]["post"]
    (shown,) = examples(predict["responses"]["200"])
    for body in examples(predict["requestBody"]):
        answer = server.post("/predict", json=body).json()
        assert answer | {"predictions": None} == shown | {"predictions": None}
    for body in examples(paths["/explain"]["post"]["requestBody"]):
        assert server.post("/explain", json=body).json()["outputs"] == shown["outputs"]
