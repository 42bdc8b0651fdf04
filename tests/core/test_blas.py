import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from manyleaf.core import blas
from tests import problems


def threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_a_fit_keeps_blas_on_one_thread_and_then_restores_the_callers_limit(monkeypatch):
    seen, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda *given: seen.append(threads()) or eigh(*given))
    blas._libraries.cache_clear()
    with threadpool_limits(2, "blas"):
        problems.fit(*problems.make(rows=300), n_estimators=1, linear_term=True)
        assert (seen, threads()) == ([{1}], {2})
