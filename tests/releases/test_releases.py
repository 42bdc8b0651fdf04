"""What each release stored must open, whole, in every later one. Never rewrite these folders.

To add the present release's: python -m tests.releases.test_releases
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import manyleaf
from tests import problems
from tests.api.serving import SERVE, serving
from tests.store.samples import classifier

HERE = Path(__file__).parent
each_release = pytest.mark.parametrize(
    "release", sorted(HERE.glob("[0-9]*")), ids=lambda own: own.name
)


def state_of(server, release):
    (dataset,), state = server.get("/datasets").json(), {}
    for reference in "shop", "shop@2":
        answer = server.post(
            f"/predict?model={reference}", content=(release / "rows.csv").read_bytes()
        )
        state[reference] = answer.raise_for_status().json()["predictions"]
    state["kinds"] = server.predict("kinds", [[1, 2, 3]]).json()["predictions"]
    score = server.post("/score", json={"model": "shop", "dataset": dataset["id"]})
    state["stored rows"] = server.outcome(score)["result"]["rows"]
    jobs = server.get("/jobs?kind=train").json()
    return state, [[job["id"], job["status"], job["version"]] for job in jobs]


@each_release
def test_its_model_files_give_the_same_answers(release):
    expected, _ = json.loads((release / "expected.json").read_text())
    rows = pl.read_csv(release / "rows.csv")
    answers = manyleaf.load(release / "shop.manyleaf").predict(rows)
    np.testing.assert_allclose(answers, expected["shop"], rtol=1e-6)


@each_release
def test_its_repository_is_served_whole(release, tmp_path):
    shutil.copytree(release / "repository", tmp_path / "models")
    with serving(tmp_path / "models", keep_jobs_days=36_500) as server:
        state, jobs = state_of(server, release)
    expected, expected_jobs = json.loads((release / "expected.json").read_text())
    assert jobs == expected_jobs
    for name, answers in expected.items():
        np.testing.assert_allclose(state[name], answers, rtol=1e-6)


def write(release):
    release.mkdir()
    table = problems.shop()
    table.head(5).write_csv(release / "rows.csv")
    with tempfile.TemporaryDirectory() as models, serving(Path(models)) as server:
        dataset = server.upload(table.head(200).write_csv().encode())
        order = {"model": "shop", "targets": ["ices", "coats"], "dataset": dataset}
        for params in {"linear_term": True}, {"preset": "plain", "leaf_outputs": 1}:
            params |= {"n_estimators": 5, "max_depth": 3}
            server.outcome(server.post("/train", json=order | {"params": params}))
        server.publish("kinds", classifier())
        (release / "shop.manyleaf").write_bytes(server.get("/models/shop/versions/1/file").content)
        subprocess.run([SERVE[0], "backup", release / "repository", "--models", models], check=True)
        (release / "expected.json").write_text(json.dumps(state_of(server, release)))


if __name__ == "__main__":
    write(HERE / manyleaf.__version__)
