import hashlib
import io
import json

import numpy as np
import polars as pl
import pytest

from tests.api.serving import problem
from tests.store.samples import QUICK, TARGETS, table

WEAK, STRONG = QUICK | {"n_estimators": 3}, QUICK | {"n_estimators": 60}


def frame(rows, seed=0):
    data = table(rows, seed=seed)
    return pl.DataFrame(data["rows"], data["columns"], orient="row")


def run(server, path="/train", **order):
    job = server.outcome(server.post(path, json=order))
    assert job["error"] is None
    return job


@pytest.fixture(scope="module")
def tables(server):
    """The second holds the first's rows and as many new ones, in another format and order."""
    grown = io.BytesIO()
    pl.concat([frame(400, 1), frame(400)]).select(pl.lit(7).alias("extra"), *"cbazy").write_parquet(
        grown
    )
    return server.upload(frame(400).write_csv()), server.upload(grown.getvalue())


@pytest.fixture(scope="module")
def contested(server, tables):
    first, grown = tables
    run(server, model="rivals", dataset=first, targets=TARGETS, params=WEAK | {"max_depth": 4})
    return run(
        server, like="rivals", dataset=grown, params={"n_estimators": 60}, promote="if_better"
    )


def test_like_repeats_a_recipe_on_a_table_with_other_columns(server, contested):
    model = server.get("/models/rivals").json()
    first, second = model["versions"][:2]
    assert second["recipe"]["params"] == STRONG | {"max_depth": 4}
    assert [own["name"] for own in second["schema"]["features"]] == ["a", "b", "c"]
    assert first["data_sha256"] == hashlib.sha256(frame(400).write_csv().encode()).hexdigest()
    lacking = {"like": "rivals@1", "rows": [{"a": 1, "b": 2, "y": 3, "z": 4}]}
    assert problem(server.post("/train", json=lacking), 422)["column"] == "c"


def test_a_better_version_is_promoted_on_rows_that_neither_was_fitted_on(server, tables, contested):
    assert (contested["version"], contested["live_version"]) == (2, 2)
    assert "on 80 rows that neither was fitted on" in contested["live_reason"]
    assert server.get("/models/rivals/versions/2").json()["report"]["rows"] == 720
    # The comparison finds the same rows again from the stored hashes alone.
    order = {"models": ["rivals@1", "rivals@2"], "dataset": tables[1]}
    again = run(server, "/compare", **order, new_rows_only=True)["comparison"]
    assert again["rows"] == 80
    assert again["error_ratio"] == contested["comparison"]["error_ratio"] < 0.8


def test_two_versions_are_scored_side_by_side(server, tables, contested):
    order = {"models": ["rivals@1", "rivals@2"], "dataset": tables[0]}
    comparison = run(server, "/compare", **order)["comparison"]
    rows = frame(400)
    for scores in comparison["models"]:
        answers = server.predict(scores["model"], rows.select(*"abc").rows()).json()["predictions"]
        errors = np.sqrt(((rows.select(TARGETS).to_numpy() - answers) ** 2).mean(axis=0))
        assert list(scores["metrics"]["rmse"]["outputs"].values()) == pytest.approx(errors)
        assert scores["fitted_rows"] == 400


def test_a_live_version_gains_nothing_by_having_memorised_the_old_rows(server, tables):
    noisy = frame(2000).with_columns(
        pl.col(TARGETS) + pl.Series(np.random.default_rng(5).normal(size=2000))
    )
    memorising = QUICK | {"learning_rate": 1, "max_depth": 14, "min_samples_leaf": 1}
    old, grown = server.upload(noisy[:1800].write_csv()), server.upload(noisy.write_csv())
    run(server, model="memory", dataset=old, targets=TARGETS, params=memorising)
    job = run(
        server, model="memory", dataset=grown, targets=TARGETS, params=QUICK, promote="if_better"
    )
    assert (job["live_version"], job["comparison"]["rows"]) == (2, 40)


@pytest.mark.parametrize(
    ("seed", "order", "words"),
    [
        (2, {"params": WEAK}, "times that of rivals@2"),
        (0, {}, "only 0 rows can be kept from both"),
        (
            2,
            {"features": ["c", "b", "a"], "params": {"n_estimators": 200, "learning_rate": 0.3}},
            "order of the inputs",
        ),
    ],
)
def test_the_job_says_why_the_live_version_stays(server, contested, seed, order, words):
    rows = table(3000 if seed else 400, seed=seed)
    job = run(server, like="rivals@2", promote="if_better", **rows, **order)
    assert (job["live_version"], job["live_reason"][:20]) == (2, "version 2 stays live")
    assert words in job["live_reason"]


def test_an_uploaded_version_is_judged_only_on_a_validation_set(server, regressor, tables):
    server.publish("imported", regressor)
    order = {"model": "imported", "targets": TARGETS, "params": STRONG, "promote": "if_better"}
    assert "give a validation set" in run(server, dataset=tables[0], **order)["live_reason"]
    job = run(server, dataset=tables[0], validation_dataset=tables[1], **order)
    assert (job["live_version"], job["comparison"]["rows"]) == (3, 400)


def test_a_data_set_is_scored_into_a_file(server, classifier):
    rows = frame(50).with_columns(id=pl.Series([f"=00{n}" for n in range(50)]))
    order = {"model": "kinds", "dataset": server.upload(rows.write_csv()), "keep": ["id"]}
    job = run(server, "/score", **order, format="parquet")
    assert (job["task"]["model"], job["result"]["rows"]) == ("kinds@1", 50)
    found = pl.read_parquet(server.get(f"/jobs/{job['id']}/result").content)
    assert found["id"].equals(rows["id"])
    assert (found.select(classifier.schema.outputs).to_numpy() == classifier.predict(rows)).all()
    assert server.delete(f"/jobs/{job['id']}").status_code == 204
    problem(server.get(f"/jobs/{job['id']}/result"), 404)

    failed = server.outcome(server.post("/score", content=json.dumps(order | {"keep": ["di"]})))
    assert 'column "di"' in failed["error"]
    problem(server.get(f"/jobs/{failed['id']}/result"), 409)
    assert list((server.models / "results").iterdir()) == []


def cities(rows, seed):
    random = np.random.default_rng(seed)
    kind = random.integers(3, size=rows)
    days = pl.Series(np.datetime64("2020-01-01") + (seed * rows + np.arange(rows)).astype("m8[D]"))
    names = np.array(["Москва", "Казань", "Омск"])[kind]
    gappy = np.where(kind == 0, -200, random.normal(size=rows))
    return pl.DataFrame(
        {"day": days, "город": names, "x": gappy, "y": 10 * kind + random.normal(size=rows)}
    )


def test_like_keeps_the_time_column_and_takes_the_old_files_habits_only_as_hints(server):
    old, both = cities(300, 0), pl.concat([cities(300, 0), cities(300, 1)]).reverse()
    first = server.upload(old.write_csv(separator=";").encode("cp1251"))
    habits = {"encoding": "cp1251", "separator": ";"}
    run(server, model="cities", dataset=first, targets=["y"], params=STRONG, **habits)
    for encoding in ("utf-8", "cp1251"):
        content = both.write_csv().encode(encoding)
        job = run(server, like="cities@1", dataset=server.upload(content))
        assert job["data"]["time_column"] == "day"
        for version in (1, job["version"]):
            answer = server.post(f"/predict?model=cities@{version}", content=content).json()
            assert np.ravel(answer["predictions"]) == pytest.approx(both["y"].to_numpy(), abs=5)
        schema = server.get(f"/models/cities@{job['version']}/schema").json()
        assert schema["features"][1]["categories"] == ["Казань", "Москва", "Омск"]

    again = run(server, like="cities@1", dataset=first, missing=["-200"], promote="if_better")
    assert "only 0 rows" in again["live_reason"]


def test_what_would_mislead_a_comparison_is_refused(server, tables):
    order = {"models": ["numbers", "numbers"], "dataset": tables[0]}
    misspelt = server.outcome(server.post("/compare", json=order | {"weight_column": "wieght"}))
    assert 'column "wieght": not found' in misspelt["error"]
    body = json.dumps(order | {"weight_column": "\ud800"})
    problem(
        server.post("/compare", content=body, headers={"Content-Type": "application/json"}), 422
    )
