import csv
import gc
import io
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import lightgbm
import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf import load
from manyleaf.api.settings import Settings
from manyleaf.cli import main
from manyleaf.tables.limits import Limits
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params
from tests import problems
from tests.api.files import PRICES, WRITERS, sales

COMMAND = [sys.executable, "-m", "manyleaf.cli"]
X = np.random.default_rng(0).normal(size=(200, 2))


def write_csv(path, **columns):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([columns, *zip(*columns.values(), strict=True)])


def read_csv(text):
    header, *rows = csv.reader(io.StringIO(text))
    return header, rows


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MANYLEAF_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    a, b = X.T
    write_csv(tmp_path / "data.csv", a=a, b=b, u=a + 1e9, v=b * 1e-6)
    return tmp_path


@pytest.fixture
def manyleaf(capfd, monkeypatch):
    """Runs the command in this process, and returns its standard output and error."""

    def run(line="", *more, status=0):
        monkeypatch.setattr(sys, "argv", ["manyleaf", *line.split(), *more])
        with pytest.raises(SystemExit) as stopped:
            main()
        output = capfd.readouterr()
        assert (stopped.value.code or 0) == status, output.err
        return output

    thresholds = gc.get_threshold()
    yield run
    gc.set_threshold(*thresholds)


TRAIN = "train data.csv --targets u,v --out m.manyleaf --n-estimators 20"


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([*COMMAND, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_train_prints_the_task_and_held_out_scores_and_a_bar_on_stderr(manyleaf):
    out, err = manyleaf(TRAIN)
    report = load("m.manyleaf").report
    assert "Task: regression" in out
    assert f"Held-out rmse on {report.held_out_rows} rows, by cross-validation:" in out
    assert f"Mean over the targets: {report.loss:.6g} standard deviations" in out
    assert f"  v  {report.scores['v']:.6g}" in out
    assert "100%" in err
    assert "━" not in out


def test_predict_writes_every_digit(manyleaf):
    manyleaf(TRAIN)
    header, rows = read_csv(manyleaf("predict m.manyleaf data.csv").out)
    assert header == ["u", "v"]
    assert_array_equal(np.array(rows, float), load("m.manyleaf").predict(X))


def test_a_header_alone_predicts_to_a_header_alone(manyleaf, folder):
    manyleaf(TRAIN)
    (folder / "empty.csv").write_text("b,a\n")
    assert manyleaf("predict m.manyleaf empty.csv").out == "u,v\n"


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


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train data.csv --out m.manyleaf", 2, "--targets"),
        (f"{TRAIN} --max-dept 3", 2, "--max-depth"),
        (f"{TRAIN} --max-depth deep", 2, "--max-depth"),
        (f"{TRAIN} --task ranking", 2, "multilabel"),
        (f"{TRAIN} --learning-rate -1", 1, "learning_rate"),
        (f"{TRAIN} --loss log_loss", 1, "does not suit a regression task"),
        (f"{TRAIN} --ignore [/bold]", 1, 'column "[/bold]": not found'),
        (f'{TRAIN} --ignore "a', 1, "not a list of names"),
        (f"{TRAIN} --out nowhere/m.manyleaf", 1, "nowhere is not a writable folder"),
        (f"{TRAIN} --out .", 1, "is a folder"),
        (f"{TRAIN} --out data.csv", 1, "exists and is not a .manyleaf file"),
        ("train absent.csv --targets u --out m.manyleaf", 1, "cannot read absent.csv"),
        (f"{TRAIN} --kinds a", 1, "write it as name=value"),
        (f"{TRAIN} --kinds a=colour", 1, "--kinds: should be 'number'"),
        (f"{TRAIN} --max-rows 10", 1, "raise --max-rows"),
        (f"{TRAIN} --validation absent.csv", 1, "the validation set: cannot read absent.csv"),
        ("predict m.manyleaf data.csv --out data.csv", 1, "is also an input"),
        ("predict m.manyleaf data.csv --out p.xlsx", 1, "cannot write .xlsx"),
        ("predict m.manyleaf data.csv --out p.npy --keep a", 1, "only predictions"),
        ("predict absent.manyleaf data.csv", 1, "absent.manyleaf"),
        ("predict data.csv data.csv", 1, "data.csv is not a usable model file"),
        ("serve --port 70000", 1, "MANYLEAF_PORT"),
        ("serve --port 0 --models data.csv", 1, "data.csv"),
        ("trian", 2, "train"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(manyleaf, folder, line, status, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    out, err = manyleaf(line, status=status)
    assert out == ""
    assert err.startswith("error: ")
    assert err.count("\n") == 1
    assert message in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_bad_cell_stops_predict_before_any_output(manyleaf, folder):
    manyleaf(TRAIN)
    (folder / "bad.csv").write_text("a,b\n1,2\n3,four\n")
    out, err = manyleaf("predict m.manyleaf bad.csv", status=1)
    assert out == ""
    assert 'row 2, column "b": "four" is not a number' in err


SALES = "--targets price,load --out m.manyleaf --n-estimators 60 --min-samples-leaf 5"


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


@pytest.mark.parametrize(
    ("name", "read"),
    [("p.csv", pl.read_csv), ("p.parquet", pl.read_parquet), ("p.npy", np.load)],
)
def test_out_is_written_whole_or_left_as_it_was(manyleaf, folder, name, read):
    manyleaf(TRAIN)
    assert manyleaf(f"predict m.manyleaf data.csv --out {name}") == ("", "")
    assert_array_equal(read(folder / name), load("m.manyleaf").predict(X))
    (folder / "bad.csv").write_text("a,b\n" + "1,2\n" * 1000 + "3,four\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "row 1001" in manyleaf(f"predict m.manyleaf bad.csv --out {name}", status=1).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_predict_works_in_a_pipeline_that_closes_early(manyleaf):
    manyleaf(TRAIN)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with running("predict", "m.manyleaf", "-", **pipes) as process:
        process.stdin.write(b"a,b\n" + b"1,2\n" * 100_000)
        process.stdin.close()
        assert process.stdout.readline() == b"u,v\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_interrupt_leaves_no_model_and_no_traceback(folder):
    endless = f"{TRAIN} --preset plain --n-estimators 100000 --learning-rate 0.00001".split()
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    with running(*endless, stderr=subprocess.PIPE, env=terminal) as process:
        process.stderr.read(1)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert not (folder / "m.manyleaf").exists()


def test_serve_flags_override_the_environment(folder):
    variables = os.environ | {"MANYLEAF_MODELS": "unused", "MANYLEAF_PORT": "0"}
    with running("serve", "--models", "kept", stdout=subprocess.PIPE, env=variables) as process:
        url = process.stdout.readline().split()[-1].decode()
        assert url.startswith("http://127.0.0.1:")
        assert httpx.get(f"{url}/healthz", timeout=30, trust_env=False).status_code == 200
        process.terminate()
        process.wait()
    assert (folder / "kept").is_dir()
    assert not (folder / "unused").exists()


def test_every_setting_but_the_secrets_is_a_flag(manyleaf):
    usage = manyleaf("serve --help").out
    unlisted = {
        name for name in Settings.model_fields if f"--{name.replace('_', '-')} " not in usage
    }
    assert unlisted == {"api_key", "predict_key", "database_url"}


@pytest.mark.parametrize("command", ["serve --port 0", "worker"])
def test_a_database_out_of_reach_is_named_without_its_password(
    manyleaf, monkeypatch, tmp_path, command
):
    monkeypatch.setenv("MANYLEAF_DATABASE_URL", f"postgresql://user:secret@/db?host={tmp_path}")
    error = manyleaf(command, status=1).err
    assert "the database cannot be used now" in error
    assert "secret" not in error


def test_a_worker_needs_a_shared_database(manyleaf):
    assert "set MANYLEAF_DATABASE_URL" in manyleaf("worker", status=1).err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout
    assert "typer" in imported
    assert not {"polars", "sklearn", "fastapi", "sqlalchemy", "manyleaf.core"} & imported


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--quantiles 0.1,0.9", "quantiles", [0.1, 0.9]),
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


def test_a_footer_that_gets_no_answer_is_named(manyleaf, folder):
    manyleaf(TRAIN)
    (folder / "new.csv").write_text("id,a,b\nx,1,2\ny,5,2\nTotal,6,4\n")
    output = manyleaf("predict m.manyleaf new.csv")
    assert (len(read_csv(output.out)[1]), "Total" in output.err) == (2, True)


def test_a_search_prints_its_trials_and_predict_adds_intervals(manyleaf):
    out = manyleaf(f"{TRAIN} --preset plain --search-trials 3 --cv-folds 2").out
    assert (out.count(", 20 rounds: "), out.count("by fold")) == (3, 2)
    header, rows = read_csv(manyleaf("predict m.manyleaf data.csv --coverage 0.8").out)
    assert header == ["u", "v", "u_lower", "v_lower", "u_upper", "v_upper"]
    assert_array_equal(
        np.array(rows, float)[:, 2:], np.hstack(load("m.manyleaf").predict_interval(X, 0.8))
    )


def test_explain_writes_a_line_for_each_driver_and_no_name_becomes_a_formula(manyleaf, folder):
    table = problems.shop(100).rename({"heat": "=1+1"}).with_row_index("id")
    table.with_columns(pl.col("town").replace("Oslo", "@home")).write_csv(folder / "shop.csv")
    manyleaf("train shop.csv --targets ices,coats --ignore id --out m.manyleaf --preset plain")
    header, rows = read_csv(manyleaf("explain m.manyleaf shop.csv --top 4 --keep id").out)
    assert ",".join(header) == "id,row,output,prediction,base,rank,feature,value,contribution"
    found = load("m.manyleaf").explain(pl.read_csv(folder / "shop.csv"), 4)
    drivers = [driver for row in found for output in row for driver in output["drivers"]]
    assert [float(row[-1]) for row in rows] == [own["contribution"] for own in drivers]
    assert rows[-1][:3] == ["99", "100", "coats"]
    assert {"'=1+1", "'@home", "true", "2024-01-01"} <= {cell for row in rows for cell in row}

    manyleaf("explain m.manyleaf shop.csv --values open=no --outputs ices --out o.parquet")
    changes = pl.read_parquet(folder / "o.parquet")
    assert set(changes["set_to"]) == {"false"}
    assert_array_equal(changes["change"] < -5, table["open"])


def test_inspect_prints_importance_dependence_and_a_tree(manyleaf, folder):
    manyleaf(TRAIN)
    assert re.search(
        r"share of gain:\n  u  a \d+%.*\n  v  b \d+%", manyleaf("inspect m.manyleaf").out
    )
    out = manyleaf("inspect m.manyleaf data.csv --dependence a").out
    assert all(text in out for text in ("Held-out", "|SHAP|", "shuffling", "with a set to each"))
    assert len(json.loads(manyleaf("inspect m.manyleaf data.csv --json").out)["dependence"]) == 2
    lines = manyleaf("inspect m.manyleaf --tree 1 --depth 1").out.splitlines()
    assert [line.split()[0] for line in lines[3:]] == ["yes:", "no:"]
    write_csv(folder / "new.csv", a=[1, 2], b=[3, 4], u=["", ""], v=["", ""])
    assert "no permutation importance" in manyleaf("inspect m.manyleaf new.csv").out
    assert "needs rows" in manyleaf("inspect m.manyleaf --dependence a", status=1).err


def test_import_merges_files_and_export_writes_onnx_and_json(manyleaf, folder):
    for name, y in (("u", X[:, 0]), ("v", X[:, 1])):
        lightgbm.train(
            {"verbose": -1}, lightgbm.Dataset(X, y, feature_name=["a", "b"]), 2
        ).save_model(f"{name}.txt")
    assert (
        '4 trees on 2 features, for "u", "v"' in manyleaf("import u.txt v.txt --out m.manyleaf").out
    )
    assert "imported from LightGBM" in manyleaf("inspect m.manyleaf").out
    assert "cannot be continued" in manyleaf(f"{TRAIN} --init-model m.manyleaf", status=1).err
    assert (
        "data.csv: the file is of no known"
        in manyleaf("import data.csv --out n.manyleaf", status=1).err
    )
    for suffix in ("onnx", "json"):
        manyleaf(f"export m.manyleaf --out m.{suffix}")
    assert_array_equal(
        onnxruntime.InferenceSession("m.onnx").run(None, {"X": X})[0], load("m.manyleaf").predict(X)
    )
    assert len(json.loads((folder / "m.json").read_text())["trees"]) == 4
