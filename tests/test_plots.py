import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import pytest

from manyleaf import ManyleafRegressor, plots
from tests import problems

NAMES = {"heat": "<script>x</script>", "town": "=1+1", "ices": r"$\nonsense$"}


@pytest.mark.parametrize("plot", ["learning_curves", "importance", "partial_dependence", "tree"])
def test_a_plot_shows_each_output_and_keeps_names_as_text(plot):
    frame = problems.shop().rename(NAMES)
    X, Y = frame[:, :4], frame[:, 4:]
    fitted = ManyleafRegressor(preset="plain", n_estimators=5, early_stopping=True).fit(X, Y)
    figure = getattr(plots, plot)(fitted, *((X, "=1+1") if plot == "partial_dependence" else ()))
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing := io.BytesIO(), format="svg")
    mpl.pyplot.close(figure)
    texts = {own.text for own in ElementTree.fromstring(drawing.getvalue()).findall(".//{*}text")}
    assert {NAMES["ices"], "coats"} <= texts
    assert plot != "importance" or {NAMES["heat"], NAMES["town"]} <= texts


def test_without_matplotlib_the_error_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; import manyleaf.plots"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[plot]'" in result.stderr
