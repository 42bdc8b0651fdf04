import pytest

from docs import write_parameters
from manyleaf import InputError
from manyleaf.training.params import Params
from tests import problems


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"learning_rat": 0.1}, "no parameter 'learning_rat'; did you mean 'learning_rate'"),
        ({"zzz": 1}, "the parameters are preset, "),
        ({"max_depth": 0}, "max_depth is 0: .* greater than or equal to 1"),
        ({"max_depth": 2.5}, "max_depth is 2.5"),
        ({"max_depth": True}, "max_depth is True"),
        ({"learning_rate": float("nan")}, "learning_rate is nan"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"preset": "fast"}, "'auto', 'best' or 'plain'"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(values, message):
    with pytest.raises(InputError, match=message):
        Params.parse(values)


def test_a_loss_that_does_not_suit_the_task_is_refused():
    with pytest.raises(InputError, match="log_loss does not suit a regression task"):
        problems.fit(*problems.step(), loss="log_loss")


def test_the_manual_describes_every_parameter_as_the_code_does():
    page = write_parameters.PAGE.read_text()
    assert page == write_parameters.rewritten(page), "run make docs"
    for name, field in Params.model_fields.items():
        row = next(line for line in page.splitlines() if line.startswith(f"| `{name}` |"))
        assert field.description in row


def test_the_manual_s_fixed_defaults_are_those_that_a_plain_run_uses():
    used = problems.fit(*problems.step(), preset="plain").report.params
    for name in Params.model_fields.keys() - write_parameters.DEFAULTS.keys() - {"preset"}:
        assert write_parameters.default_of(name) == write_parameters.shown(used[name]), name
