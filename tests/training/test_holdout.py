import numpy as np
import pytest

from manyleaf import InputError
from manyleaf.tables.examples import Examples
from manyleaf.tables.schema import Feature, Schema, Target
from manyleaf.training.holdout import hold_out
from manyleaf.training.params import Params
from manyleaf.training.subsets import Subset
from manyleaf.training.train import train


def problem(targets, task="regression", **columns):
    targets = np.asarray(targets).reshape(len(targets), -1)
    classes = () if task == "regression" else tuple(range(targets.max() + 1))
    named = tuple(Target(name=f"y{n}", classes=classes) for n in range(targets.shape[1]))
    schema = Schema(task=task, features=(Feature(name="x"),), targets=named)
    return schema, Examples(np.arange(len(targets), dtype=float)[:, None], targets, **columns)


def held_rows(targets, task="regression", seed=0, **columns):
    schema, examples = problem(targets, task, **columns)
    fitted, held, how = hold_out(schema, Subset(examples, None), 0.2, seed)
    assert sorted([*fitted.rows, *held.rows]) == list(range(len(targets)))
    return held.rows, how


def test_the_latest_rows_are_held_out_and_an_instant_is_never_parted():
    times = np.random.default_rng(0).permutation(100) // 7 * 1.0
    rows, how = held_rows(np.zeros(100), times=times)
    assert (how, rows.tolist()) == ("latest rows", (times >= 11).nonzero()[0].tolist())


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_held_out_whole_and_a_huge_one_is_kept(seed):
    groups = np.r_[np.zeros(500, int), np.random.default_rng(seed).integers(1, 60, 500)]
    rows, how = held_rows(np.zeros(1000), seed=seed, groups=groups)
    assert how == "whole groups"
    assert np.isin(groups, groups[rows]).sum() == len(rows) == pytest.approx(200, abs=10)


@pytest.mark.parametrize("columns", [{"times": np.ones(50)}, {"groups": np.zeros(50, int)}])
def test_one_time_or_one_group_is_refused(columns):
    with pytest.raises(InputError, match=r"every row .* same"):
        held_rows(np.zeros(50), **columns)


@pytest.mark.parametrize("seed", range(10))
def test_each_class_gives_its_share_and_keeps_a_row(seed):
    classes = np.repeat(np.arange(8), [800, 150, 30, 15, 2, 1, 1, 1])
    rows, how = held_rows(classes, "multiclass", seed)
    sizes = np.bincount(classes[rows], minlength=8)
    assert (how, len(rows), sizes[5:].sum()) == ("stratified", 200, 0)
    assert abs(sizes[:5] - [160, 30, 6, 3, 0.4]).max() <= 1


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_label_is_shared_out(seed):
    labels = (np.random.default_rng(seed).random((1000, 3)) < [0.5, 0.3, 0]).astype(np.uint8)
    labels[:10, 2] = 1
    assert labels[held_rows(labels, "multilabel", seed)[0], 2].sum() in (2, 3)


def test_a_target_that_begins_in_the_latest_rows_is_still_learned():
    x = np.arange(400.0)
    known = np.c_[x >= 0, x >= 380]
    schema, examples = problem(np.c_[x % 200, x * 0 + 50] * known, known=known, times=x)
    model = train(schema, examples, Params())
    assert (model.report.held_out, model.report.scores["y1"]) == ("latest rows", None)
    assert (model.predict(x[:, None])[:, 1] == 50).all()
