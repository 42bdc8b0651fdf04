import gc
import os
import sys

import pytest

from manyleaf.cli import main
from tests.cli.commands import X, write_csv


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
