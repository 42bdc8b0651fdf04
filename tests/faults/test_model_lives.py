"""A model is uploaded, replaced and deleted while two workers are asked for it."""

import json
from collections import Counter

import pytest

from tests.api.serving import serving
from tests.faults.form import KEY, MIB, errors_in, report, size
from tests.faults.traffic import Caller, line_to, predictions_of, running
from tests.faults.weighing import in_mib, private_bytes, wide_model
from tests.jobs.processes import until

pytestmark = pytest.mark.slow

LIVES = size(short=2, long=30)
ROWS = [[0.5, -1.0, 2.0]]


def test_each_answer_is_one_whole_version_or_a_404_and_the_memory_returns(tmp_path):
    def check(status, answer):
        statuses[status] += 1
        if status == 404:
            assert answer["type"] == "urn:manyleaf:not-found"
            return None
        assert status == 200, answer
        assert answer["predictions"] == expected[(answer["version"] - 1) % 2]
        return answer["version"]

    def all_see(version):
        wait_for(lambda: all(caller.sees(version) for caller in callers))

    def growth():
        return [private_bytes(worker) - own for worker, own in zip(workers, start, strict=True)]

    models = [wide_model(500, 80, number) for number in range(2)]
    expected, one = [predictions_of(own, ROWS) for own in models], models[0].nbytes
    statuses, serving_sizes, deleted_sizes = Counter(), [], []
    request = "/predict", json.dumps({"model": "m", "rows": ROWS})
    with (
        (tmp_path / "log").open("w") as log,
        serving(tmp_path / "models", log=log, api_key=KEY, workers=2) as server,
    ):
        workers = [server.process.pid, server.child("api.worker")]
        until(lambda: server.samples()["manyleaf_workers",] == 2)
        callers = [Caller(line_to(server, own), *request, check, 0.002) for own in workers * 2]
        with running(callers) as wait_for:
            all_see(None)
            start = list(map(private_bytes, workers))
            for life in range(LIVES):
                for model in models:
                    added = server.publish("m", model, promote="always").raise_for_status()
                    all_see(added.json()["version"])
                serving_sizes += growth()
                server.delete(f"/models/m/versions/{2 * life + 1}?force=true").raise_for_status()
                server.delete("/models/m?force=true").raise_for_status()
                all_see(None)
                until(lambda: max(growth()) < one / 2, 30)
                deleted_sizes += growth()
        assert until(lambda: server.samples()["manyleaf_loaded_model_bytes",] == 0)
    report(
        f"{LIVES} lives of a model of {one / MIB:.0f} MiB",
        answers=dict(statuses),
        MiB_of_each_worker_at_the_start=in_mib(start),
        most_MiB_added_with_two_versions=in_mib([max(serving_sizes)]),
        most_MiB_added_after_a_delete=in_mib([max(deleted_sizes)]),
    )
    lives = [version for n in range(LIVES) for version in (2 * n + 1, 2 * n + 2, None)]
    for caller in callers:
        assert [version for version, _ in caller.changes] == [None, *lives]
    assert min(serving_sizes) > one
    assert errors_in(tmp_path / "log") == []
