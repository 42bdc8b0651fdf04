import http.client
from contextlib import closing

import pytest

from manyleaf.api.tally import NAMED_FEATURES, ModelTally


def test_unseen_categories_in_any_number_of_features_make_few_series():
    metrics = ModelTally()
    for _ in range(2):
        metrics.count_unseen({f"feature {number}": 1 for number in range(1000)})
    assert len(metrics.unseen) == NAMED_FEATURES + 1
    assert (metrics.unseen["feature 0"], sum(metrics.unseen.values())) == (2, 2000)


def test_a_prediction_is_timed_by_route_model_and_stage(server):
    before = server.samples()
    server.predict("numbers@1", [[1, 2, 3]] * 7)
    server.predict("numbers", [[1, 2]])
    server.get("/models/numbers")
    server.get("/models", headers={"Origin": "null"})
    after = server.samples()
    change = {series: after[series] - before[series] for series in after}

    assert change["manyleaf_predicted_rows_total", "numbers"] == 7
    assert change["manyleaf_predicted_rows_total", "kinds"] == 0
    assert change["manyleaf_request_seconds_count", "/predict"] == 2
    assert change["manyleaf_request_seconds_count", "/models/{name}"] == 1
    assert change["manyleaf_errors_total", "invalid-input", "422"] == 1
    assert change["manyleaf_errors_total", "forbidden", "403"] == 1
    stages = ("decode", "predict", "encode")
    for stage in stages:
        assert change["manyleaf_predict_seconds_bucket", "+Inf", "numbers", stage] == 1
    spent = [change["manyleaf_predict_seconds_sum", "numbers", stage] for stage in stages]
    assert min(spent) > 0
    assert sum(spent) < change["manyleaf_request_seconds_sum", "/predict"]
    assert after["manyleaf_loaded_models",] >= 2


@pytest.mark.slow
def test_ten_thousand_unknown_paths_and_models_add_no_series(server):
    before = server.samples()
    with closing(http.client.HTTPConnection(server.base_url.host, server.base_url.port)) as client:
        for i in range(2000):
            for method, path, body in (
                ("GET", f"/unknown{i}", None),
                ("GET", f"/models/unknown{i}", None),
                ("POST", "/predict", b'{"model": "unknown%d", "rows": []}' % i),
                ("POST", "/predict", b'{"model": "numbers@v%d", "rows": []}' % i),
                ("POST", f"/predict?model=unknown{i}", b'{"rows": []}'),
            ):
                client.request(method, path, body)
                client.getresponse().read()
    after = server.samples()
    assert after.keys() == before.keys()
    not_found = ("manyleaf_errors_total", "not-found", "404")
    assert after[not_found] - before[not_found] == 10_000
