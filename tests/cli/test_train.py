import os
import signal
import subprocess

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf import load
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params
from tests.api.files import PRICES, WRITERS, sales
from tests.cli.commands import TRAIN, X, read_csv, running, write_csv

SALES = "--targets price,load --out m.manyleaf --n-estimators 60 --min-samples-leaf 5"


def test_train_prints_the_task_and_held_out_scores_and_a_bar_on_stderr(manyleaf):
    out, err = manyleaf(TRAIN)
    report = load("m.manyleaf").report
    assert "Task: regression" in out
    assert f"Held-out rmse on {report.held_out_rows} rows, by cross-validation:" in out
    assert f"Mean over the targets: {report.loss:.6g} standard deviations" in out
    assert f"  v  {report.scores['v']:.6g}" in out
    assert "100%" in err
    assert "━" not in out


def test_every_parameter_data_option_and_limit_is_a_flag(manyleaf):
    words = manyleaf("train --help").out.split()
    fields = Params.model_fields | DataOptions.model_fields | Limits.model_fields
    assert {f"--{name.replace('_', '-')}" for name in fields} <= set(words)


def test_flags_reach_the_model(manyleaf):
    flags = "--preset plain --no-early-stopping --sketch 0 --learning-rate 0.5 --n-jobs -1"
    out, _ = manyleaf(f"{TRAIN} {flags}")
    used = load("m.manyleaf").report.params
    names = ["preset", "early_stopping", "sketch", "learning_rate", "n_estimators"]
    assert [used[name] for name in names] == ["plain", False, 0, 0.5, 20]
    assert "No rows were held out" in out


def test_data_options_choose_the_columns(manyleaf, folder):
    a, b = X.T
    columns = {"id": ["x"] * 200, "a": a, "b": b, "w": 1 * (a > 0), "y, 1": a > 0, "z": b > 0}
    write_csv(folder / "wide.csv", **columns)
    start = "train wide.csv --out m.manyleaf --n-estimators 20 --targets z --targets"
    manyleaf(start, '"y, 1"', "--ignore", "id, b", "--weight-column", "w", "--task", "regression")
    model = load("m.manyleaf")
    assert (model.schema.task, model.schema.outputs) == ("regression", ("z", "y, 1"))
    assert model.schema.feature_names == ("a",)
    assert model.predict([[-3.0]])[0, 1] == pytest.approx(1)
    out = manyleaf(start, "w", "--features", "b,a").out
    assert "Task: multilabel" in out
    assert 'Left out:\n  "id", "y, 1": ' in out
    assert load("m.manyleaf").schema.feature_names == ("b", "a")


def test_names_and_labels_stay_text(manyleaf, folder):
    labels = np.where(X[:, 0] > 0, "=1+1", "[/bold]\x1b[2J:smile:")
    write_csv(folder / "odd.csv", a=X[:, 0], **{"@[red]y": labels})
    out, _ = manyleaf("train odd.csv --targets @[red]y --out m.manyleaf --n-estimators 20")
    assert r"@[red]y=[/bold]\x1b[2J:smile:" in out
    header, rows = read_csv(manyleaf("predict m.manyleaf odd.csv").out)
    assert (header[0], header[-1]) == ("'@[red]y==1+1", "'@[red]y_label")
    assert np.mean(np.array([row[-1] for row in rows]) == np.char.replace(labels, "=", "'=")) > 0.95


@pytest.mark.parametrize("format_", ["windows", "csv.gz", "parquet", "xlsx", "jsonl"])
def test_any_format_trains_and_predicts_with_ids_and_unseen_counts(manyleaf, folder, format_):
    (folder / "table").write_bytes(WRITERS[format_](sales()))
    out = manyleaf(f"train table {SALES}").out
    assert "Task: regression (inferred" in out
    assert 'Left out:\n  "id": ' in out
    asked = pl.DataFrame({"id": ["=1", "007", "x"], "kind": ["007", "new", None], "size": 0.5})
    (folder / "table").write_bytes(WRITERS[format_](asked))
    out, err = manyleaf("predict m.manyleaf table --keep id")
    header, (seen, unseen, missing) = read_csv(out)
    assert (header, seen[0], unseen[0]) == (["id", "price", "load"], "'=1", "007")
    assert float(seen[1]) == pytest.approx(PRICES["007"], abs=3)
    assert unseen[1:] == missing[1:]
    assert 'unseen in training, read as missing: 1 in "kind"' in err


def test_the_summary_says_how_rows_were_held_out(manyleaf, folder):
    sales().with_columns(shop=pl.int_range(200) % 20).write_csv(folder / "sales.csv")
    sales(31, seed=1).with_columns(shop=1, load=None).write_parquet(folder / "later.parquet")
    start = f"train sales.csv {SALES} --kinds shop=category"
    assert (
        "cross-validation over whole groups of shop:"
        in manyleaf(f"{start} --group-column shop").out
    )
    out = manyleaf(f"{start} --validation later.parquet").out
    assert "on 31 rows, the validation set:" in out
    assert "load   no known value" in out
    assert load("m.manyleaf").schema.feature_kinds == ("category", "number", "category")


def test_an_interrupt_leaves_no_model_and_no_traceback(folder):
    endless = f"{TRAIN} --preset plain --n-estimators 100000 --learning-rate 0.00001".split()
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    with running(*endless, stderr=subprocess.PIPE, env=terminal) as process:
        process.stderr.read(1)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert not (folder / "m.manyleaf").exists()


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--quantiles 0.1,0.9", "quantiles", [0.1, 0.9]),
        ("--quantiles [0.1,0.9]", "quantiles", [0.1, 0.9]),
        ("--quantiles 0.1 --quantiles 0.9", "quantiles", [0.1, 0.9]),
        ("--loss u=gamma,v=huber", "loss", {"u": "gamma", "v": "huber"}),
        ("--output-weights 1,0.5", "output_weights", [1, 0.5]),
        ("--output-groups u;v", "output_groups", [["u"], ["v"]]),
        ("--monotone-constraints a=1", "monotone_constraints", {"a": 1}),
        ('--monotone-constraints {"b":{"v":-1}}', "monotone_constraints", {"b": {"v": -1}}),
        ("--principal-components 1", "principal_components", 1),
        ("--principal-components 0.9", "principal_components", 0.9),
        ("--eval-metric mae", "eval_metric", "mae"),
        ("--method forest", "method", "forest"),
    ],
)
def test_lists_and_mappings_are_flags_too(manyleaf, flags, name, value):
    assert "Overall: " in manyleaf(f"{TRAIN} {flags}").out
    assert load("m.manyleaf").report.params[name] == value
    assert read_csv(manyleaf("predict m.manyleaf data.csv").out)[0] == list(
        load("m.manyleaf").schema.outputs
    )


def test_a_loss_for_numbers_makes_two_valued_targets_numbers(manyleaf, folder):
    write_csv(
        folder / "lives.csv",
        a=X[:, 0],
        days=np.exp(X[:, 0]),
        died=np.where(X[:, 1] > -1, "yes", "no"),
    )
    assert (
        "concordance 0.9"
        in manyleaf("train lives.csv --targets days,died --loss cox --out m.manyleaf").out
    )
    write_csv(folder / "clicks.csv", a=X[:, 0], query=np.arange(200) // 10, click=(X[:, 0] > 1) * 1)
    line = (
        "train clicks.csv --targets click --group-column query --loss lambdarank --out m.manyleaf"
    )
    assert "ndcg 1" in manyleaf(line).out


def test_a_saved_model_is_continued(manyleaf):
    manyleaf(f"{TRAIN} --preset plain --quantiles 0.2,0.8")
    again = (
        "train data.csv --out n.manyleaf --init-model m.manyleaf --preset plain --n-estimators 5"
    )
    assert "Rounds: 25" in manyleaf(f"{again} --targets u,v").out
    assert_array_equal(
        load("n.manyleaf").first_rounds(20).predict(X), load("m.manyleaf").predict(X)
    )
    assert 'predicts "u", "v"' in manyleaf(f"{again} --targets u", status=1).err


def test_a_search_prints_its_trials_and_predict_adds_intervals(manyleaf):
    out = manyleaf(f"{TRAIN} --preset plain --search-trials 3 --cv-folds 2").out
    assert (out.count(", 20 rounds: "), out.count("by fold")) == (3, 2)
    header, rows = read_csv(manyleaf("predict m.manyleaf data.csv --coverage 0.8").out)
    assert header == ["u", "v", "u_lower", "v_lower", "u_upper", "v_upper"]
    assert_array_equal(
        np.array(rows, float)[:, 2:], np.hstack(load("m.manyleaf").predict_interval(X, 0.8))
    )
