import hashlib
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
import xgboost

from tests.api.serving import problem
from tests.store import samples
from tests.store.samples import ENDLESS, table


def served(server, reference):
    return server.predict(reference, [{"a": 0, "b": 0, "c": 0}]).json().get("version")


def test_an_uploaded_file_is_served_and_downloads_unchanged(server, regressor):
    added = server.publish("uploaded", regressor)
    assert (added.status_code, added.json()["live_version"]) == (201, 1)
    described = server.get(added.headers["Location"]).json()
    assert described["sha256"] == hashlib.sha256(regressor.to_bytes()).hexdigest()
    assert server.get("/models/uploaded/versions/current/file").content == regressor.to_bytes()
    answer = server.predict("uploaded", [[1, 2, 3]]).json()["predictions"]
    assert answer == regressor.predict(np.array([[1, 2, 3]])).tolist()
    assert "was uploaded" in problem(server.submit("uploaded", like="uploaded"), 422)["detail"]


@pytest.mark.parametrize(
    "spoil", [lambda file: file[:-9], lambda file: file[:-1] + b"?", lambda _: b""]
)
def test_a_damaged_upload_is_refused_and_the_served_version_stays(server, regressor, spoil):
    answer = server.post(
        "/models/numbers/versions?promote=always", content=spoil(regressor.to_bytes())
    )
    assert re.search("not a usable model file|of no known format", problem(answer, 422)["detail"])
    assert [own["version"] for own in server.get("/models/numbers").json()["versions"]] == [1]


def test_other_libraries_files_are_imported_and_merged_but_never_a_pickle(server):
    X = np.random.default_rng(0).normal(size=(200, 3))
    first = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 3)
    second = xgboost.train({}, xgboost.DMatrix(X, X[:, 1]), 3)
    files = [
        ("file", ("ices.txt", first.model_to_string())),
        ("file", ("coats.ubj", bytes(second.save_raw()))),
    ]
    path = "/models/merged/versions"
    for request, outputs in (
        ({"files": files}, ["ices", "coats"]),
        ({"files": files, "data": {"targets": ["a", "b"]}}, ["a", "b"]),
        ({"content": files[0][1][1], "params": {"targets": "only"}}, ["only"]),
    ):
        version = server.post(path, **request).raise_for_status().json()["version"]
        answer = server.predict(f"merged@{version}", X.tolist()).json()
        expected = np.c_[first.predict(X), second.inplace_predict(X)][:, : len(outputs)]
        assert answer["outputs"] == outputs
        np.testing.assert_allclose(answer["predictions"], expected, atol=1e-6)
    assert "pickle" in problem(server.post(path, content=pickle.dumps(first)), 422)["detail"]
    assert "cut short" in problem(server.post(path, content=files[0][1][1][:500]), 422)["detail"]
    assert sorted(server.get("/models/merged/importance").json()["features"]) == [
        f"column_{number}" for number in (1, 2, 3)
    ]


def test_an_import_takes_what_its_file_lacks_from_the_query_or_the_form(server):
    X = np.random.default_rng(0).normal(size=(200, 2))
    marked = np.where(X > 1, -999, X)
    rows = xgboost.DMatrix(marked, X[:, 0], missing=-999)
    source = xgboost.train({"nthread": 1}, rows, 3)
    path, file = "/models/marked/versions", bytes(source.save_raw())
    assert "NaN is assumed" in server.post(path, content=file).json()["report"]["findings"][0]
    for request in (
        {"content": file, "params": {"missing": -999}},
        {"files": {"file": file}, "data": {"missing": "-999"}},
    ):
        version = server.post(path, **request).raise_for_status().json()["version"]
        answer = server.predict(f"marked@{version}", marked.tolist()).json()["predictions"]
        np.testing.assert_allclose(np.ravel(answer), source.predict(rows), atol=1e-6)
    for field, words in ("missing", "one number"), ("category_columns", "only for LightGBM"):
        refused = server.post(path, files={"file": file}, data={field: "x"})
        assert words in problem(refused, 422)["detail"]


def test_a_change_of_interface_is_promoted_and_rolled_back_only_by_force(server, regressor):
    reordered = samples.fit(table(), ["z", "y"])
    server.publish("shaped", regressor)
    added = server.publish("shaped", reordered, promote="always").json()
    assert (added["version"], added["live_version"]) == (2, 1)
    assert "order of the outputs" in added["live_reason"]
    alias = "/models/shaped/aliases/current"
    assert "set force" in problem(server.put(alias, json={"version": 2}), 409)["detail"]
    assert served(server, "shaped") == 1
    server.put(alias, json={"version": 2, "force": True})
    assert served(server, "shaped") == 2
    problem(server.post(f"{alias}/rollback"), 409)
    assert server.post(f"{alias}/rollback?force=true").json()["aliases"] == {"current": 1}
    assert served(server, "shaped") == 1
    assert "no earlier version" in problem(server.post(f"{alias}/rollback"), 409)["detail"]


def test_a_version_in_use_is_not_deleted_by_accident(server, regressor):
    def refusal(path):
        return problem(server.delete(f"/models/doomed{path}"), 409)["detail"]

    for _ in range(5):
        server.publish("doomed", regressor)
    server.put("/models/doomed/aliases/canary", json={"version": 2})
    assert served(server, "doomed@3") == 3
    job = server.submit("doomed", init_model="doomed@4", params=ENDLESS, **table(20_000)).json()
    assert "has the alias current" in refusal("/versions/1?force=true")
    assert "has the alias canary" in refusal("/versions/2")
    assert "has answered" in refusal("/versions/3")
    assert job["id"] in refusal("/versions/4")
    assert "always has" in refusal("/aliases/current")
    assert "set force" in refusal("")

    server.post(f"/jobs/{job['id']}/cancel")
    for path in (
        "aliases/canary",
        "versions/2",
        "versions/3?force=true",
        "versions/4",
        "versions/5",
    ):
        assert server.delete(f"/models/doomed/{path}").status_code == 204
    problem(server.predict("doomed@3", [[0, 0, 0]]), 404)
    assert server.delete("/models/doomed?force=true").status_code == 204
    problem(server.predict("doomed", [[0, 0, 0]]), 404)
    assert not [series for series in server.samples() if "doomed" in series]


def test_many_requests_for_a_cold_version_load_it_once(server, regressor):
    for _ in range(2):
        server.publish("cold", regressor)
    before = server.samples()["manyleaf_model_loads_total",]
    with ThreadPoolExecutor(16) as threads:
        assert set(threads.map(lambda _: served(server, "cold@2"), range(32))) == {2}
    assert server.samples()["manyleaf_model_loads_total",] == before + 1
