import json

import numpy as np
import pytest

from manyleaf.api.bodies import INLINE_BYTES
from tests.api.serving import problem
from tests.jobs.processes import until
from tests.store.samples import ENDLESS, QUICK, TARGETS, table

CSV = "id,size,weight,kind\n" + "".join(
    f"row{i},{i},1,{'small' if i < 100 else 'large'}\n" for i in range(200)
)


def upload(server, content=CSV, **fields):
    return server.post("/train", data=fields, files={"file": ("../../table.csv", content)})


def test_a_retrained_model_is_served_once_it_is_promoted(server, regressor):
    def served(reference):
        answer = server.predict(reference, [[0, 0, 0]]).json()
        return answer["version"], round(answer["predictions"][0][0], -2)

    accepted = server.submit("sales")
    assert accepted.headers["Location"] == f"/jobs/{accepted.json()['id']}"
    assert accepted.json()["status"] == "queued"
    first = server.outcome(accepted)
    assert (first["status"], first["version"], first["live_version"]) == ("succeeded", 1, 1)
    assert (first["progress"], first["data"]["task"]) == (1, "regression")
    expected = regressor.predict(np.ones((1, 3))).tolist()
    assert server.predict("sales", [[1, 1, 1]]).json()["predictions"] == expected

    second = server.outcome(server.submit("sales", **table(shift=100)))
    assert (second["version"], second["live_version"]) == (2, 1)
    assert (served("sales"), served("sales@2")) == ((1, 0), (2, 100))

    third = server.outcome(server.submit("sales", promote="always", **table(shift=200)))
    assert (third["version"], third["live_version"], served("sales")) == (3, 3, (3, 200))

    moved = server.put("/models/sales/aliases/current", json={"version": 2}).json()
    assert moved == {"name": "sales", "versions": [1, 2, 3], "aliases": {"current": 2}}
    assert served("sales") == (2, 100)
    assert server.get("/jobs", params={"limit": 2}).json() == [third, second]


def test_an_uploaded_csv_trains_with_its_options(server):
    fields = {"ignore": ["id"], "weight_column": "weight", "params": '{"random_state": 3}'}
    job = server.outcome(upload(server, model="sizes", targets=["kind"], **fields))
    assert job["status"] == "succeeded", job["error"]
    assert server.predict("sizes", [[5], [195]]).json()["labels"] == ["small", "large"]
    model = server.get("/models/sizes").json()
    assert (model["task"], model["inputs"]) == ("multiclass", ["size"])
    assert model["versions"][0]["job"] == job["id"]
    assert model["versions"][0]["report"]["params"]["random_state"] == 3
    assert list(server.models.parent.rglob("table.csv")) == []


def test_huge_and_tiny_targets_keep_their_precision(server):
    rows = [{"x": x, "huge": 1e9 + (x >= 100), "tiny": 1e-6 * (x >= 100)} for x in range(200)]
    params = QUICK | {"n_estimators": 150}
    order = {"model": "steps", "targets": ["huge", "tiny"], "task": "regression", "params": params}
    # The padding takes the body through a parser process, which must keep every option.
    body = json.dumps(order | {"rows": rows}) + " " * INLINE_BYTES
    job = server.outcome(server.post("/train", content=body))
    assert job["training"]["rounds"] == 150
    answer = np.array(server.predict("steps", [[0], [199]]).json()["predictions"])
    np.testing.assert_allclose((answer - [1e9, 0]) / [1, 1e-6], [[0, 0], [1, 1]], atol=1e-3)


def test_a_failed_job_says_why_and_leaves_the_served_version(server):
    data = table()
    data["rows"][11][1] = "n/a?"
    job = server.outcome(server.submit("numbers", promote="always", **data))
    assert (job["status"], job["version"], job["live_version"]) == ("failed", None, 1)
    assert job["error"].startswith('row 12, column "b"')
    assert server.predict("numbers", [[1, 2, 3]]).json()["version"] == 1


def test_a_running_job_can_be_cancelled_and_predictions_go_on_meanwhile(server):
    job = server.submit("abandoned", params=ENDLESS, **table(20_000)).headers["Location"]
    until(lambda: server.get(job).json()["progress"] > 0)
    assert server.samples()["manyleaf_jobs", "running"] == 1
    assert server.predict("numbers", [[1, 2, 3]]).status_code == 200
    assert server.post(f"{job}/cancel").json()["status"] == "cancelled"
    problem(server.get("/models/abandoned"), 404)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"model": "../x"}, "model: '../x' cannot be a model name"),
        ({"targets": ["y", "zz"]}, 'column "zz": not found'),
        ({"targets": []}, "targets:"),
        ({"ignore": ["d"]}, 'column "d": not found'),
        ({"params": {"learning_rat": 0.1}}, "learning_rate"),
        ({"params": {"learning_rate": -1}}, "learning_rate"),
        ({"params": [1]}, "params: should be a JSON object"),
        ({"promote": "maybe"}, "'always' or 'if_better'"),
        ({"target": TARGETS}, "target: there is no such field"),
        ({"rows": []}, "no rows"),
        ({"rows": [1]}, "row 1"),
        ({"rows": [{"a": 1, "y": 2}], "columns": None}, 'column "z": not found'),
    ],
)
def test_what_can_be_seen_at_once_is_refused_without_a_job(server, fields, words):
    jobs = server.get("/jobs").json()
    assert words in problem(server.submit(**{"model": "refused"} | fields), 422)["detail"]
    assert server.get("/jobs").json() == jobs


def test_a_large_body_is_checked_at_once_too(server):
    body = json.dumps({"model": "refused", "targets": ["zz"]} | table()) + " " * INLINE_BYTES
    assert problem(server.post("/train", content=body), 422)["column"] == "zz"


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"model": "../x"}, 422, "cannot be a model name"),
        ({"model": ["a", "b"]}, 422, "given 2 times"),
        ({"targets": []}, 422, "targets: this is required"),
        ({"targets": ["knd"]}, 422, 'column "knd": not found'),
        ({"dataset": "x"}, 422, "both given"),
        ({"params": "{"}, 400, "params is not valid JSON"),
        ({"params": '{"depth": 3}'}, 422, "max_depth"),
    ],
)
def test_a_faulty_upload_is_refused(server, fields, status, words):
    response = upload(server, **{"model": "refused", "targets": ["kind"]} | fields)
    assert words in problem(response, status)["detail"]


@pytest.mark.parametrize(
    ("media_type", "status"),
    [("multipart/form-data", 400), ("multipart/form-data; boundary=x", 400), ("text/csv", 415)],
)
def test_a_body_of_the_wrong_form_is_refused(server, media_type, status):
    problem(server.post("/train", content=CSV, headers={"Content-Type": media_type}), status)


def test_an_unknown_job_is_not_found(server):
    problem(server.get("/jobs/absent"), 404)
    problem(server.post("/jobs/absent/cancel"), 404)
    assert problem(server.get("/jobs", params={"limit": 0}), 422)["field"] == "limit"


def test_object_rows_with_columns_are_refused_before_a_job_is_made(server):
    order = {"model": "m", "targets": ["y"], "rows": [{"x": 1, "y": 2}], "columns": ["x", "y"]}
    assert "leave out columns" in problem(server.post("/train", json=order), 422)["detail"]


def test_a_stored_model_of_quantiles_is_served_and_continued(server):
    params = {"preset": "plain", "n_estimators": 4}
    first = server.outcome(server.submit("bands", params=params | {"quantiles": [0.1, 0.9]}))
    second = server.outcome(server.submit("bands", params=params, init_model="bands"))
    assert (first["error"], second["error"]) == (None, None)
    versions = server.get("/models/bands").json()["versions"]
    assert sorted(version["report"]["rounds"] for version in versions) == [4, 8]
    answer = server.predict("bands@2", [[0, 0, 0]]).json()
    assert answer["outputs"] == [f"{name}_q{level}" for name in TARGETS for level in (0.1, 0.9)]
    assert server.submit("bands", init_model="bands@9").status_code == 404


def test_a_footer_that_gets_no_answer_is_named_in_a_header(server):
    server.outcome(upload(server, model="footed", targets=["kind"], features=["size"]))
    answer = server.post("/predict?model=footed", content="id,size\nx,1\ny,5\nTotal,6\n")
    assert (len(answer.json()["predictions"]), "Total" in answer.headers["manyleaf-note"]) == (
        2,
        True,
    )


def test_a_search_is_a_job_and_its_model_gives_intervals(server):
    params = {"preset": "plain", "n_estimators": 9, "search_trials": 2, "cv_folds": 2}
    assert server.outcome(server.submit("tuned", params=params))["error"] is None
    assert len(server.get("/models/tuned").json()["versions"][0]["report"]["attempts"]) == 2
    body = {"model": "tuned", "rows": [[0, 0, 0]]}
    answer = server.post("/predict?coverage=0.9", json=body).json()
    answers, lower, upper = np.reshape(answer["predictions"], (3, -1))
    assert answer["outputs"][-1] == f"{TARGETS[-1]}_upper"
    assert ((lower < answers) & (answers < upper)).all()
    assert server.post("/predict", json=body).json()["predictions"] == [answers.tolist()]
    header = server.post("/predict?coverage=0.9", json=body, headers={"accept": "text/csv"}).text
    assert header.split()[0] == ",".join(answer["outputs"])
    assert server.post("/predict?coverage=2", json=body).status_code == 422
