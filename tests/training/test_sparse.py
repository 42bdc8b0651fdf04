import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from tests import problems


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("preset", ["plain", "auto"])
def test_a_sparse_matrix_gives_the_model_of_its_dense_form(form, preset):
    X, Y = problems.make(rows=900, features=20)
    X[np.random.default_rng(0).random(X.shape) < 0.8] = 0
    sparse, dense = (problems.fit(x, Y, preset=preset, n_estimators=20) for x in (form(X), X))
    assert sparse.to_bytes() == dense.to_bytes()
    np.testing.assert_array_equal(sparse.predict(form(X)), dense.predict(X))


def test_no_dense_floats_are_made():
    X = scipy.sparse.random_array((20_000, 1000), density=0.002, rng=0, format="csr")
    tracemalloc.start()
    problems.fit(X, X.sum(axis=1), n_estimators=2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 / 2
