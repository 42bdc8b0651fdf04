import re
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def figures_of(name, capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
    return list(map(float, re.findall(r": ([\d.]+)$", capsys.readouterr().out, re.MULTILINE)))


def test_the_forecast_beats_repeating_the_last_day(capsys):
    error, naive_error, covered = figures_of("forecast.py", capsys)
    assert error < naive_error / 2
    assert 0.75 < covered < 0.99


def test_the_tagger_finds_most_tags(capsys):
    (f1,) = figures_of("tagging.py", capsys)
    assert f1 > 0.6


def test_merged_models_answer_as_before_and_a_new_one_is_better(capsys):
    difference, _, before, after = figures_of("replace_lightgbm.py", capsys)
    assert difference < 1e-4
    assert after < before
