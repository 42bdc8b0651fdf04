"""An interrupted training goes on from its checkpoints to the very same model."""

from dataclasses import replace

import numpy as np
import pytest

from manyleaf import Model
from manyleaf.core.booster import Booster
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params
from manyleaf.training.train import train
from tests import problems


class Store(dict):
    def __init__(self, seconds=0.0):
        self.seconds = seconds

    load, save = dict.get, dict.__setitem__


class CrashError(Exception):
    pass


def crash_after(reports):
    left = iter(range(reports - 1))

    def on_progress(_):
        if next(left, None) is None:
            raise CrashError

    return on_progress


@pytest.fixture
def grown(monkeypatch):
    """Gets an item for each tree that C grows."""
    trees, step = [], Booster.step
    monkeypatch.setattr(Booster, "step", lambda booster: trees.append(None) or step(booster))
    return trees


def table(kind, rows=240):
    X, Y = problems.make(kind if kind in problems.TASKS else "regression", rows)
    random, extra = np.random.default_rng(1), {}
    if kind == "positive":
        Y = np.exp((Y - Y.mean(axis=0)) / Y.std(axis=0))
    elif kind == "queries":
        Y, extra = (Y[:, 1] > 5) + (Y[:, 1] > 6) * 1.0, {"groups": np.arange(rows) // 12}
    elif kind == "lives":
        Y = np.c_[np.exp(Y[:, 1] / 3), random.random(rows) < 0.7]
    elif kind == "noise":
        Y[:, 1] = random.normal(size=rows)
    elif kind == "gaps":
        Y[random.random(Y.shape) < 0.2] = np.nan
        extra = {"weights": random.exponential(size=rows)}
    elif kind == "categories":
        extra = {"options": DataOptions(kinds={"column_1": "category", "column_4": "category"})}
    return examples_from_arrays(X, Y, classify=kind in problems.TASKS[1:], **extra)


def trainer(kind="regression", **params):
    schema, examples = table(kind)
    given = Params(**{"preset": "plain", "n_estimators": 12, "max_depth": 3} | params)
    return lambda **options: train(schema, examples, given, **options).to_bytes()


SAMPLED = {"subsample": 0.7, "max_features": 0.5, "colsample_bytree": 0.8, "sketch": 1}
STOPPING = {"early_stopping": True, "n_iter_no_change": 3, "learning_rate": 0.5, "n_estimators": 40}
FREEZING = STOPPING | {"freeze_outputs": True, "sketch": 2, "learning_rate": 0.3}
CASES = {
    "plain": ("regression", {}),
    "sampled": ("regression", SAMPLED | {"random_thresholds": True, "oob_score": True}),
    "auto": ("regression", {"preset": "auto", "validation_fraction": 0.2, "n_estimators": 25}),
    "best": ("binary", {"preset": "best", "n_estimators": 12, "n_jobs": 2}),
    "search": ("regression", STOPPING | {"search_trials": 3, "learning_rate": None}),
    "folds": ("multilabel", {"cv_folds": 3}),
    "frozen outputs": ("noise", FREEZING),
    "frozen in a refit": ("noise", FREEZING | {"cv_folds": 2}),
    "per output": ("noise", STOPPING | {"output_groups": "per_output", "n_jobs": 2}),
    "eval_metric": ("noise", STOPPING | {"eval_metric": "r2", "output_groups": "per_output"}),
    "gaps and weights": ("gaps", SAMPLED),
    "categories": ("categories", STOPPING),
    "sparse leaves": ("regression", {"leaf_outputs": 1, "leaf_shrinkage": 1.0}),
    "components": ("regression", {"principal_components": 2}),
    "components with gaps": ("gaps", {"principal_components": 2}),
    "linear term": ("regression", {"linear_term": True}),
    "monotone": ("regression", {"monotone_constraints": {"column_2": 1}}),
    "softmax": ("several_multiclass", SAMPLED | {"label_smoothing": 0.1}),
    "rare classes": ("binary", {"majority_fraction": 0.5, "class_weight": "balanced"}),
    "quantile": ("regression", {"loss": "quantile", "quantiles": [0.1, 0.9]}),
    "mixed losses": (
        "positive",
        {"loss": {"target_1": "huber", "target_2": "gamma", "target_3": "absolute_error"}},
    ),
    "tweedie": ("positive", {"loss": "tweedie"}),
    "lambdarank": ("queries", {"loss": "lambdarank"}),
    "cox": ("lives", {"loss": "cox"}),
    "forest": ("multiclass", {"method": "forest", "oob_score": True}),
    "forest folds": ("gaps", {"method": "forest", "cv_folds": 2, "oob_score": False}),
    "adaboost": ("multiclass", {"method": "adaboost", "subsample": 0.8, "learning_rate": 1}),
    "adaboost stopping": ("multilabel", STOPPING | {"method": "adaboost"}),
}


def check_resumes(run, grown):
    reports, random = [], np.random.default_rng(0)
    expected, trees = run(on_progress=lambda own: reports.append(own.round)), len(grown)
    grown.clear()
    store = Store()
    for point in sorted(random.choice(len(reports), 3, replace=False) + 1):
        with pytest.raises(CrashError):
            run(checkpoints=store, on_progress=crash_after(int(point)))
    # The second has nothing left to grow.
    for _ in range(2):
        assert run(checkpoints=store) == expected
        assert len(grown) == trees


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_training_gives_the_same_model_and_grows_no_tree_twice(case, grown):
    kind, params = CASES[case]
    check_resumes(trainer(kind, **params), grown)


@pytest.mark.parametrize("case", ["auto", "best", "search", "adaboost stopping"])
def test_runs_may_have_been_saved_at_any_moments(case):
    run, saves, random = trainer(CASES[case][0], **CASES[case][1]), {}, np.random.default_rng(0)
    store = Store()
    store.save = lambda key, content: saves.setdefault(key, [None]).append(content)
    expected = run(checkpoints=store)
    for _ in range(4):
        store = Store()
        store.update({key: own[random.integers(len(own))] for key, own in saves.items()})
        assert run(checkpoints=store) == expected


def test_it_resumes_from_every_round_while_outputs_freeze():
    run, store, snapshots = trainer("noise", **FREEZING), Store(), []
    expected = run(checkpoints=store, on_progress=lambda _: snapshots.append(dict(store)))
    assert len(set(Model.from_bytes(expected).report.best_rounds.values())) > 1
    for snapshot in snapshots:
        store.update(snapshot)
        assert run(checkpoints=store) == expected


def test_an_adaboost_that_ran_out_of_errors_stays_stopped_while_the_others_go_on():
    run, store = trainer("multilabel", method="adaboost", max_depth=8, learning_rate=0.5), Store()
    with pytest.raises(CrashError):
        run(checkpoints=store, on_progress=crash_after(5))
    resumed = run(checkpoints=store)
    assert resumed == run()
    rounds = [len(own.votes) for own in Model.from_bytes(resumed).report.adaboost.values()]
    assert any(1 < own < 5 for own in rounds)
    assert max(rounds) > 5


def test_a_race_that_drops_recipes_resumes_on_another_number_of_threads(grown):
    params = {"preset": "auto", "validation_fraction": 0.2, "n_estimators": 110, "max_depth": None}
    store = Store()
    expected = trainer("binary", **params, n_jobs=1)(checkpoints=store)
    assert any(own.rounds == 100 for own in Model.from_bytes(expected).report.attempts)
    grown.clear()
    assert trainer("binary", **params, n_jobs=2)(checkpoints=store) == expected
    assert not grown


def test_a_continued_model_resumes_but_not_from_the_checkpoints_of_another(grown):
    run, store = trainer(), Store()
    first, second = (Model.from_bytes(trainer(n_estimators=count)()) for count in (2, 3))
    grown.clear()
    check_resumes(lambda **options: run(base=first, **options), grown)
    run(base=first, checkpoints=store)
    assert run(base=second, checkpoints=store) == run(base=second)


def test_a_training_under_a_time_limit_resumes():
    run, store, reports = trainer(preset="auto", time_limit=60), Store(), []
    with pytest.raises(CrashError):
        run(checkpoints=store, on_progress=crash_after(20))
    model = Model.from_bytes(run(checkpoints=store, on_progress=reports.append))
    assert reports[0].restored_rounds == 1
    assert model.report.loss < 1


def test_progress_says_how_many_rounds_were_restored():
    run, store, reports = trainer(n_estimators=5), Store(), []
    with pytest.raises(CrashError):
        run(checkpoints=store, on_progress=crash_after(3))
    run(checkpoints=store, on_progress=reports.append)
    assert [own.round for own in reports] == [1, 2, 3, 4, 5]
    assert [own.restored_rounds for own in reports] == [1, 2, 3, 3, 3]


def test_a_damaged_or_misplaced_checkpoint_is_ignored(grown):
    run, store, other = trainer(n_estimators=3), Store(), Store()
    trainer(n_estimators=3, random_state=1)(checkpoints=other)
    expected, random = run(checkpoints=store), np.random.default_rng(0)
    ((key, content),) = store.items()
    damaged = [b"", content[:5], content[:-1], content + b"\0", *other.values()]
    for place in (0, 4, 8, *random.integers(len(content), size=5)):
        damaged.append(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
    for store[key] in damaged:
        grown.clear()
        assert run(checkpoints=store) == expected
        assert len(grown) == 3


def test_a_short_training_saves_nothing():
    store = Store(seconds=600)
    trainer(preset="auto")(checkpoints=store)
    assert not store


def test_a_run_under_a_function_saves_nothing():
    store = Store()
    trainer(loss=lambda targets, raw: (raw - targets, np.ones_like(raw)))(checkpoints=store)
    assert not store


def test_a_finished_run_keeps_no_rows_and_a_finished_search_no_trees():
    schema, examples = table("regression", rows=20_000)
    params = Params(preset="plain", n_estimators=3, cv_folds=2, search_trials=1, max_depth=4)
    store = Store()
    train(schema, examples, params, checkpoints=store)
    sizes = [len(content) for content in store.values()]
    assert len(sizes) == 5
    assert max(sizes[:2]) < 500 < min(sizes[2:]) <= max(sizes) < 20_000


def test_progress_names_each_run_and_gives_the_curves_of_its_outputs():
    reports = []
    run = trainer("noise", **STOPPING, cv_folds=2, output_groups="per_output")
    curves = Model.from_bytes(run(on_progress=reports.append)).curves
    labels = {(own.stage, own.recipe, own.fold) for own in reports}
    assert labels == {("fit", "plain", 0), ("fit", "plain", 1), ("refit", "plain", 0)}
    for own in reports:
        training, validation = own.by_output()
        assert (validation is None) == (own.stage == "refit")
        if (own.stage, own.fold) == ("fit", 0):
            np.testing.assert_allclose(training, curves.training[own.round - 1], rtol=1e-6)
            np.testing.assert_allclose(validation, curves.validation[own.round - 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("regression", {"preset": "auto"}),
        ("regression", STOPPING),
        ("gaps", {"cv_folds": 2}),
        ("categories", {"linear_term": True}),
        ("multilabel", {"class_weight": "balanced"}),
        ("multiclass", {"class_weight": "balanced"}),
    ],
)
def test_excluded_rows_are_as_if_absent(kind, params):
    schema, examples = table(kind)
    params = Params(**{"preset": "plain", "n_estimators": 8} | params)
    excluded = np.random.default_rng(0).random(len(examples.targets)) < 0.3
    by_row = {name: getattr(examples, name) for name in ("features", "targets", "weights", "known")}
    rest = {name: own[~excluded] for name, own in by_row.items() if own is not None}
    expected = train(schema, replace(examples, **rest), params)
    assert train(schema, examples, params, excluded=excluded).to_bytes() == expected.to_bytes()
