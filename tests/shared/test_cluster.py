"""Training on a Dask cluster of separate processes, against the same training in one."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from manyleaf import (
    CancelledError,
    ClusterError,
    InputError,
    ManyleafClassifier,
    ManyleafRegressor,
)
from manyleaf.training.cluster import exchange
from tests.api.serving import problem, serving
from tests.jobs.processes import until

pytestmark = pytest.mark.shared
random = np.random.default_rng(0)
X = np.where(random.random((6000, 9)) < 0.05, np.nan, random.normal(size=(6000, 9)))
Y = np.nan_to_num(X) @ random.normal(size=(9, 5)) + random.normal(size=(6000, 5))
# Sorted, so that partitions differ in their categories, classes and gaps.
FRAME = pd.DataFrame(X[:, :3], columns=list("abc")).assign(
    town=np.sort(random.choice(list("pqrstu"), 6000)),
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 400, 6000), "D"),
    y=np.where(np.arange(6000) < 50, np.nan, Y[:, 0]),
    z=Y[:, 1],
    kind=np.sort(random.choice(["low", "mid", "top"], 6000)),
)
FEATURES, PLAIN = ["a", "b", "c", "town", "day"], {"preset": "plain", "n_estimators": 8}


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=4, scheduler_kwargs=scheduler, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def spread(client, data, workers=2):
    """Seven partitions, dealt out in turn."""
    addresses, parts = list(client.nthreads())[:workers], np.array_split(np.arange(len(data)), 7)
    is_array = isinstance(data, np.ndarray)
    pieces = [data[own] if is_array else data.iloc[own] for own in parts]
    placed = [
        dask.delayed(client.scatter(own, [addresses[at % workers]], hash=False))
        for at, own in enumerate(pieces)
    ]
    if not is_array:
        return dd.from_delayed(placed, meta=data.iloc[:0], verify_meta=False)
    pairs = zip(placed, pieces, strict=True)
    return da.concatenate([da.from_delayed(own, piece.shape, data.dtype) for own, piece in pairs])


def check_same(client, kind, params, data, workers=2, **more):
    alone = kind(**params).fit(*data, **more).model_
    shared = kind(**params).fit(*(spread(client, own, workers) for own in data), **more).model_
    assert (shared.schema, shared.report.rows) == (alone.schema, alone.report.rows)
    for ours, theirs in zip(shared.parts, alone.parts, strict=True):
        for name in "left", "feature", "threshold", "missing_left", "cover":
            np.testing.assert_array_equal(ours.trees.arrays[name], theirs.trees.arrays[name])
    np.testing.assert_allclose(shared.predict(data[0]), alone.predict(data[0]), atol=1e-5)
    np.testing.assert_allclose(shared.curves.training, alone.curves.training, rtol=1e-5)
    np.testing.assert_array_equal(shared.profile.features.counts, alone.profile.features.counts)
    return shared, alone


@pytest.mark.parametrize("workers", [1, 2, 3, 4])
def test_any_number_of_workers_grow_the_trees_of_one_process(client, workers):
    check_same(client, ManyleafRegressor, PLAIN | {"subsample": 0.7}, (X, Y), workers)


@pytest.mark.parametrize(
    "params",
    [
        {"sketch": 0, "max_depth": 10, "max_features": 0.15, "n_jobs": 2},
        {"max_leaves": 12, "random_thresholds": True, "output_groups": "per_output", "n_jobs": 2},
        {"loss": "poisson", "subsample": 0.5, "oob_score": True},
        {"monotone_constraints": [1] + [0] * 8},
        {"leaf_outputs": 2},
    ],
)
def test_controls_and_weights(client, params):
    weights = np.linspace(0.1, 1, len(X))
    check_same(client, ManyleafRegressor, PLAIN | params, (X, abs(Y), weights))


def test_edges_come_from_the_same_sample_of_a_long_table(client):
    long = np.random.default_rng(1).normal(size=(140_000, 2))
    check_same(client, ManyleafRegressor, PLAIN, (long, long[:, 0] * long[:, 1]))


def test_frames_with_categories_dates_gaps_and_classes(client):
    check_same(client, ManyleafRegressor, PLAIN, (FRAME[FEATURES], FRAME[["y", "z"]]), 4)
    balanced = PLAIN | {"class_weight": "balanced"}
    check_same(client, ManyleafClassifier, balanced, (FRAME[FEATURES], FRAME["kind"]), 4)
    check_same(client, ManyleafClassifier, PLAIN, (X, Y > 0))


def test_a_validation_set_stops_and_scores_alike(client):
    params = PLAIN | {"n_estimators": 60, "learning_rate": 0.9, "early_stopping": True}
    data, held_out = (X[:5000], Y[:5000]), (X[5000:], Y[5000:])
    shared, alone = check_same(
        client, ManyleafRegressor, params | {"n_iter_no_change": 3}, data, eval_set=held_out
    )
    assert shared.report.best_rounds == alone.report.best_rounds
    assert shared.report.scores == pytest.approx(alone.report.scores, rel=1e-5)
    np.testing.assert_allclose(shared.margins, alone.margins, rtol=1e-4)


def test_auto_races_and_scoring_maps_over_partitions(client):
    seen, table = [], dd.from_pandas(FRAME, 6).persist()
    rows = table[FEATURES]
    fitted = ManyleafRegressor(n_estimators=12, max_bins=16).fit(
        rows, table[["y", "z"]], on_progress=seen.append
    )
    report = fitted.model_.report
    assert len(report.attempts) > 3
    assert report.refitted
    assert report.scores["z"] < report.baseline["z"]
    assert (seen[0].round, seen[-1].stage, len(seen[-1].by_output()[0])) == (1, "refit", 2)
    np.testing.assert_array_equal(fitted.predict(rows).compute(), fitted.predict(FRAME[FEATURES]))
    classifier = ManyleafClassifier(**PLAIN).fit(X, FRAME["kind"])
    for predict in classifier.predict, classifier.predict_proba:
        np.testing.assert_array_equal(predict(da.from_array(X, (2000, 4))).compute(), predict(X))


@pytest.mark.parametrize(
    ("params", "name"),
    [({"loss": "huber"}, "loss huber"), ({"method": "forest"}, "forest"), ({"cv_folds": 3}, "cv_")],
)
def test_what_cannot_work_is_refused_by_name(client, params, name):
    with pytest.raises(InputError, match=f"{name}.* cannot work across"):
        ManyleafRegressor(**params).fit(da.from_array(X), da.from_array(Y))


def test_one_target_of_many_files(client, tmp_path):
    dd.from_pandas(FRAME[[*"abc", "z"]], 12).to_parquet(tmp_path, write_index=False)
    table = dd.read_parquet(tmp_path)
    assert ManyleafRegressor(**PLAIN).fit(table[[*"abc"]], table.z).model_.report.rows == len(X)


def test_dates_are_judged_on_whole_partitions(client):
    moments = pd.date_range("2024-01-01", periods=len(X), freq="min") + pd.to_timedelta(
        np.arange(len(X)) // 400 * 5, "D"
    )
    text = pd.DataFrame({"when": moments.strftime("%d/%m/%Y %H:%M")})
    rows, z = dd.from_pandas(text, 1), dd.from_pandas(FRAME["z"], 1)
    assert ManyleafRegressor(**PLAIN).fit(rows, z).model_.schema.spelling.day_first


def test_sparse_chunks_are_refused(client):
    with pytest.raises(InputError, match="sparse chunks"):
        ManyleafRegressor().fit(da.from_array(X).map_blocks(csr_matrix), da.from_array(Y))


def test_workers_may_be_threads_of_one_process():
    settings = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, protocol="tcp://", **settings) as cluster,
        distributed.Client(cluster) as own,
    ):
        check_same(own, ManyleafRegressor, PLAIN, (X, Y))


def are_idle(client):
    return not any(client.run(lambda: len(exchange._inboxes)).values())


def test_one_workers_bad_row_or_a_cancel_ends_all(client):
    counts = np.where(np.arange(len(X)) == 1000, -1.0, 1.0 + np.arange(len(X)) % 3)
    with pytest.raises(InputError, match="zero or more"):
        ManyleafRegressor(loss="poisson", **PLAIN).fit(spread(client, X), spread(client, counts))
    with pytest.raises(CancelledError):
        ManyleafRegressor(preset="plain", n_estimators=100_000).fit(
            spread(client, X), spread(client, Y), on_progress=lambda _: True
        )
    assert until(lambda: are_idle(client), 20)


def test_a_job_trains_on_a_folder_of_parquet_files(client, tmp_path):
    table = FRAME[[*FEATURES, "y", "z"]]
    dd.from_pandas(table, 5).to_parquet(tmp_path / "sales", write_index=False)
    cluster = {"dask_scheduler": client.scheduler.address, "dask_tables": tmp_path}
    order = {"model": "m", "targets": ["y", "z"], "partitioned": "sales", "params": PLAIN}
    with serving(tmp_path / "models", **cluster) as server:
        job = server.outcome(server.post("/train", json=order))
        assert (job["error"], job["data"]["rows"], job["training"]["round"]) == (None, 6000, 8)
        answer = server.post("/predict?model=m", content=table[:9].to_csv(index=False)).json()
        alone = ManyleafRegressor(**PLAIN).fit(table[FEATURES], table[["y", "z"]])
        np.testing.assert_allclose(answer["predictions"], alone.predict(table[:9]), atol=1e-5)
        for change in {"partitioned": "../sales"}, {"params": {"cv_folds": 2}}, {"rows": [[1]]}:
            problem(server.post("/train", json=order | change), 422)
        absent = server.outcome(server.post("/train", json=order | {"partitioned": "absent"}))
        assert absent["error"] == 'partitioned: "absent" is not a folder of Parquet files'


def test_a_marker_among_a_partitioned_files_classes_is_missing(client, tmp_path):
    table = FRAME[FEATURES].assign(pet=np.resize(["cat", "dog", "?"], len(FRAME)))
    dd.from_pandas(table, 4).to_parquet(tmp_path / "pets", write_index=False)
    cluster = {"dask_scheduler": client.scheduler.address, "dask_tables": tmp_path}
    order = {"model": "m", "targets": ["pet"], "partitioned": "pets", "params": PLAIN}
    with serving(tmp_path / "models", **cluster) as server:
        assert server.outcome(server.post("/train", json=order))["error"] is None
        assert server.get("/models/m").json()["outputs"] == ["pet=cat", "pet=dog"]


def test_a_lost_worker_is_a_clear_failure(client):
    def kill_one(progress):
        if progress.round == 1:
            os.kill(victim, signal.SIGKILL)

    data = spread(client, X), spread(client, Y)
    victim = client.run(os.getpid)[list(client.nthreads())[1]]
    with pytest.raises(ClusterError, match="was lost"):
        ManyleafRegressor(preset="plain", n_estimators=100_000).fit(*data, on_progress=kill_one)
    assert until(lambda: are_idle(client), 20)
