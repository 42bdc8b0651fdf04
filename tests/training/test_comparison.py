import numpy as np
import pytest

from manyleaf.tables.examples import Examples
from manyleaf.tables.options import DataOptions
from manyleaf.training.comparison import error_ratio, measure
from manyleaf.training.fingerprints import row_hashes
from manyleaf.training.params import Params
from manyleaf.training.subsets import Subset
from manyleaf.training.train import train
from tests.tables.json_rows import examples_from_rows


def test_stored_row_hashes_never_change():
    examples = Examples(np.array([[1.5, np.nan], [0.0, 2.0]]), np.array([[3.0], [4.0]]))
    assert row_hashes(examples).tolist() == [266787330, 3351438169]


def test_a_row_is_known_by_its_values_alone():
    random = np.random.default_rng(0)
    X, Y = random.integers(2, size=(2000, 70)).astype(np.float64), random.normal(size=(2000, 2))
    X[X[:, 0] > 0, 1] = np.nan
    hashes = row_hashes(Examples(X, Y))
    same = np.asfortranarray(np.where((X == 0) | np.isnan(X), -X, X)[::-1], np.float32)
    assert (row_hashes(Examples(same, Y[::-1].astype(np.float32))) == hashes[::-1]).all()
    X[:, -1] = 1 - X[:, -1]
    assert not np.isin(row_hashes(Examples(X, Y)), hashes).any()


@pytest.mark.parametrize(
    ("targets", "params", "options"),
    [
        (["y", "huge"], {}, {}),
        (["y"], {"quantiles": [0.1, 0.9]}, {}),
        (["y", "flag"], {"loss": {"y": "huber", "flag": "log_loss"}}, {"task": "regression"}),
        (["flag"], {}, {}),
        (["grade"], {"method": "forest", "max_depth": 2}, {"task": "multiclass"}),
        (["grade"], {"loss": "lambdarank"}, {"group_column": "query", "task": "regression"}),
        (["days", "flag"], {"loss": "cox"}, {"task": "regression"}),
    ],
)
def test_the_better_model_has_the_lower_error_under_each_loss(targets, params, options):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 4))
    y = X.sum(axis=1)
    columns = dict(zip("abcd", X.T, strict=True)) | {
        "y": y,
        "huge": 1e9 * X[:, 0] * X[:, 1],
        "flag": y > 0,
        "grade": np.digitize(y, [-1, 1]),
        "days": np.exp(-y),
        "query": np.arange(600) // 10,
    }
    rows = np.column_stack([*columns.values()]).tolist()
    options = DataOptions(features=[*"abcd"], **options)
    schema, examples = examples_from_rows(rows, [*columns], targets, options)
    weak, strong = (
        measure(
            train(schema, examples, Params(preset="plain", n_estimators=n, **params)),
            Subset(examples, None),
        )
        for n in (1, 40)
    )
    assert error_ratio(weak, strong) < 0.97
    assert error_ratio(strong, weak) == pytest.approx(1 / error_ratio(weak, strong))
    assert error_ratio(weak, weak) == 1
