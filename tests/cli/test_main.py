import subprocess
import sys
from importlib.metadata import version

import pytest

import manyleaf
from tests.cli.commands import COMMAND, TRAIN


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


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout
    assert "typer" in imported
    assert not {"polars", "sklearn", "fastapi", "sqlalchemy", "manyleaf.core"} & imported


def test_the_command_and_the_package_give_the_installed_version():
    shown = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True, check=True)
    assert shown.stdout == f"manyleaf {version('manyleaf')}\n"
    assert manyleaf.__version__ == version("manyleaf")
