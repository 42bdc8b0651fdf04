import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from manyleaf.core import threads
from manyleaf.core.library import available_kernels
from tests import problems

V1 = "sys/fs/cgroup/cpu,cpuacct"


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"sys/fs/cgroup/cpu.max": "100000 100000"}, 1),
        ("0::/", {"sys/fs/cgroup/cpu.max": "20000 100000"}, 1),
        ("0::/", {"sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        (
            "0::/pod/box",
            {
                "sys/fs/cgroup/pod/cpu.max": "350000 100000",
                "sys/fs/cgroup/pod/box/cpu.max": "800000 100000",
            },
            3,
        ),
        (
            "4:memory:/a\n3:cpu,cpuacct:/docker/abc",
            {f"{V1}/cpu.cfs_quota_us": "100000\n", f"{V1}/cpu.cfs_period_us": "100000\n"},
            1,
        ),
        (
            "3:cpu,cpuacct:/",
            {f"{V1}/cpu.cfs_quota_us": "-1\n", f"{V1}/cpu.cfs_period_us": "100000\n"},
            64,
        ),
    ],
)
def test_a_cgroup_quota_limits_the_threads_on_a_large_host(
    tmp_path, monkeypatch, membership, files, expected
):
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_own_quota", threads.cgroup_quota(tmp_path))
    assert threads.thread_count(None) == threads.thread_count(-1) == expected


def test_training_and_prediction_work_after_a_fork():
    result = run_python("""
import os
import numpy as np
from manyleaf import ManyleafRegressor

X = np.random.default_rng(0).normal(size=(20000, 20))

def answers(on_progress=None):
    estimator = ManyleafRegressor(preset="plain", n_estimators=20, n_jobs=2)
    return estimator.fit(X, X[:, :4], on_progress=on_progress).predict(X)

def check_in_a_child():
    if os.fork() == 0:
        os._exit(0 if np.array_equal(answers(), expected) else 1)
    print(os.waitstatus_to_exitcode(os.wait()[1]))

expected = answers()
check_in_a_child()
answers(lambda progress: check_in_a_child() if progress.round == 5 else None)
""")
    assert result.stdout.split() == ["0", "0"], result.stderr


def test_threads_can_share_a_model():
    X, Y = problems.make(rows=3000)
    model = problems.fit(X, Y)
    parts = [X[:size] for size in (1, 10, 300, 3000)] * 10
    with ThreadPoolExecutor(4) as pool:
        for part, answers in zip(parts, pool.map(model.predict, parts), strict=True):
            np.testing.assert_array_equal(answers, model.predict(X)[: len(part)])


@pytest.mark.parametrize("name", [*available_kernels(), "mmx"])
def test_the_environment_forces_a_kernel_set_or_lists_them(name):
    code = "from manyleaf.core.library import active_kernels; print(active_kernels())"
    result = run_python(code, MANYLEAF_KERNELS=name)
    if name == "mmx":
        assert "no kernel set 'mmx'" in result.stderr
        assert "portable" in result.stderr
    else:
        assert result.stdout.strip() == name
