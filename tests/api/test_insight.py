"""Explanations, importance and drift over HTTP."""

import json
from contextlib import closing

import polars as pl
import pytest

from manyleaf import inspection
from tests import problems
from tests.api.serving import problem, seed, serving
from tests.faults.form import KEY
from tests.faults.traffic import line_to
from tests.jobs.processes import until

ROW = {"heat": 31.5, "town": "Oslo", "open": True, "day": "2025-03-01"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, shop):
    models = tmp_path_factory.mktemp("insight")
    seed(models, shop=[shop[0]], watched=[shop[0]] * 2, bare=[shop[0].changed(profile=None)])
    with serving(models, api_key=KEY, workers=2) as server:
        yield server


def test_explain_answers_as_the_library_does_for_rows_and_for_files(server, shop):
    model, frame = shop

    def explained(**request):
        return server.post("/explain", **request).raise_for_status().json()["explanations"]

    one, order = pl.DataFrame([ROW]), {"model": "shop", "rows": [ROW]}
    assert explained(json=order) == model.explain(one)
    assert explained(json=order | {"mode": "what_if", "top": 1}) == model.what_if(one, top=1)
    assert explained(json=order | {"values": {"town": "Rome"}}) == model.what_if(
        one, {"town": "Rome"}
    )
    assert explained(json={"rows": []}, params={"model": "shop"}) == []
    query = {"model": "shop@1", "outputs": "coats", "top": 2, "separator": ";"}
    found = explained(content=frame[:70].write_csv(separator=";"), params=query)
    assert found == model.explain(frame[:70], 2, ["coats"])


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"model": None}, 422, "name the model"),
        ({"model": "nobody"}, 404, "nobody"),
        ({"top": 0}, 422, "top"),
        ({"rows": [ROW | {"heat": "x"}]}, 422, 'row 1, column "heat"'),
        ({"mode": "shap", "values": ["heat"]}, 422, "what_if"),
        ({"values": {"heat": [1]}}, 422, 'the value for "heat"'),
        ({"model": "bare", "mode": "what_if"}, 422, "typical"),
        ({"rows": [ROW] * 40_000}, 413, "send fewer rows"),
    ],
)
def test_a_bad_request_to_explain_is_refused(server, fields, status, message):
    answer = server.post("/explain", json={"model": "shop", "rows": [ROW]} | fields)
    assert message in problem(answer, status)["detail"]


def test_too_much_to_explain_is_refused(server, strict_server):
    content = problems.shop(1000)[:, :4].sample(170_000, with_replacement=True).write_csv()
    answer = server.post("/explain?model=shop", content=content)
    assert "1,020,000 drivers" in problem(answer, 413)["detail"]
    answer = strict_server.post("/explain", json={"model": "numbers", "rows": [[1, 2, 3]] * 99})
    assert "MANYLEAF_MAX_EXPLAIN_SECONDS" in problem(answer, 413)["detail"]


def test_a_version_describes_what_it_has_learned(server, shop):
    model = shop[0]
    gains = server.get("/models/shop/importance?top=2").json()
    assert gains == inspection.importance(model).top(2).model_dump(mode="json")
    assert (
        server.get("/models/shop@1/trees/2").json()
        == inspection.describe_tree(model, 2).model_dump()
    )
    assert "no tree 999" in problem(server.get("/models/shop/trees/999"), 422)["detail"]
    (coats,) = server.get("/models/shop/fit?offset=1").json()["outputs"]
    assert coats["validation"] == model.curves.validation[:, 1].tolist()
    assert sum(group["rows"] for group in coats["calibration"]) == model.report.held_out_rows
    assert server.get("/models/shop/typical").json()["town"] == "Bern"


def test_a_job_measures_importance_and_dependence_on_a_data_set(server, shop):
    table = problems.shop()
    order = {"model": "shop", "dataset": server.upload(table.write_csv()), "features": ["town"]}
    job = server.outcome(server.post("/inspect", json=order))
    found = server.get(f"/jobs/{job['id']}/result").json()
    assert [own["by"] for own in found["importance"]] == ["gain", "shap", "permutation"]
    assert (
        found["importance"][2]["values"]
        == inspection.importance(*shop, table[:, 4:]).values.tolist()
    )
    assert found["dependence"] == [
        inspection.partial_dependence(*shop, "town").model_dump(mode="json")
    ]


def test_drift_adds_up_every_workers_rows_for_each_version(server):
    def predict(worker, frame, reference="watched"):
        with closing(line_to(server, worker)) as line:
            assert (
                line.ask("POST", f"/predict?model={reference}&coverage=0.9", frame.write_csv())[0]
                == 200
            )

    def drift(worker, rows):
        def ask():
            with closing(line_to(server, worker)) as line:
                found = json.loads(line.ask("GET", "/models/watched/drift")[1])
            return found["rows"] == rows and found

        return until(ask)

    workers = server.process.pid, server.child("api.worker")
    until(lambda: server.samples()["manyleaf_workers",] == 2)
    predict(workers[1], problems.shop(150, 1))
    assert drift(workers[0], 150)["status"] == "too few rows"
    assert ("manyleaf_drift_feature_psi", "heat", "watched") not in server.samples()

    predict(workers[0], problems.shop(450, 2))
    predict(workers[0], problems.shop(999, 3).with_columns(heat=99), "watched@2")
    assert drift(workers[1], 600)["status"] == "stable"
    assert server.get("/models/watched@2/drift").json()["rows"] == 999
    assert server.samples()["manyleaf_drift_alarms", "watched"] == 0

    predict(workers[1], problems.shop(600, 4).with_columns(town=pl.lit("Lima")))
    town = drift(workers[0], 1200)["features"][0]
    assert (town["name"], town["drifted"], town["unseen"], town["missing"]) == (
        "town",
        True,
        0.5,
        0,
    )
    samples = server.samples()
    assert samples["manyleaf_drift_feature_psi", "town", "watched"] == town["psi"]
    assert samples["manyleaf_drift_unseen_share", "town", "watched"] == 0.5
    assert samples["manyleaf_drift_alarms", "watched"] >= 1
    assert "no training distribution" in problem(server.get("/models/bare/drift"), 409)["detail"]
