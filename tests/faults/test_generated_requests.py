"""Schemathesis, from the server's own OpenAPI document."""

import time
from collections import Counter, defaultdict
from random import Random

import pytest
import schemathesis
from schemathesis.engine import events, from_schema

from tests.api.serving import serving
from tests.faults.form import KEY, SEED, errors_in, report, size
from tests.faults.real_names import RealNames

pytestmark = pytest.mark.slow

EXAMPLES = size(short=2, long=50)
# "coverage" tries the bounds and wrong types of every field, in thousands of requests.
PHASES = size(short=["fuzzing"], long=["coverage", "fuzzing"])
# Each job is a process. Those beyond this many for a route are cancelled.
JOBS_RUN = size(short=1, long=25)


def configuration(server, phase):
    phases = ("examples", "coverage", "fuzzing", "stateful")
    return schemathesis.Config.from_dict(
        {
            "base-url": str(server.base_url),
            "headers": {"Authorization": f"Bearer {KEY}"},
            "max-redirects": 0,
            "request-timeout": 120,
            "seed": SEED,
            "suppress-health-check": ["all"],
            "cache": {"enabled": False},
            "checks": {"enabled": False},
            "phases": {name: {"enabled": name == phase} for name in phases},
            "generation": {"max-examples": EXAMPLES, "database": "none", "no-shrink": True},
        }
    )


@pytest.fixture
def hook(tmp_path, monkeypatch):
    # Hypothesis keeps files in the working directory, and no request may go by way of a proxy.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    yield schemathesis.hook
    schemathesis.hooks.unregister_all()


@pytest.mark.parametrize("phase", PHASES)
def test_no_generated_request_is_a_server_error(tmp_path, hook, phase):
    random, began = Random(SEED), time.monotonic()
    statuses, faults = defaultdict(Counter), []
    settings = {"api_key": KEY, "max_job_seconds": 10, "max_job_memory_bytes": 1 << 30}
    with (
        (tmp_path / "log").open("w") as log,
        serving(tmp_path / "models", log=log, **settings) as server,
    ):
        names = RealNames(server, random)

        @hook
        def before_call(context, case, kwargs):
            is_first = case.operation.label not in statuses
            if is_first or random.random() < 0.8:
                names.put_into(case, is_plain=is_first)
            if names.is_at_risk(case):
                case.path_parameters = dict.fromkeys(case.path_parameters, "1")

        @hook
        def after_call(context, case, response):
            own, status = statuses[case.operation.label], response.status_code
            own[status] += 1
            if status >= 500:
                faults.append((case.as_curl_command(), response.text))
            if status == 202 and own[status] > JOBS_RUN:
                server.post(f"/jobs/{response.json()['id']}/cancel")

        document = server.get("/openapi.json").json()
        schema = schemathesis.openapi.from_dict(document, config=configuration(server, phase))
        for event in from_schema(schema).execute():
            assert not isinstance(event, events.FatalError), event.exception
            if isinstance(event, events.NonFatalError):
                faults.append((event.label, repr(event.value)))
        names.wait_for_jobs()
        jobs = Counter(job["status"] for job in server.get("/jobs?limit=1000").json())

    total = sum(statuses.values(), Counter())
    report(
        f"{phase}: {total.total():,} generated requests to {len(statuses)} operations",
        statuses=dict(sorted(total.items())),
        jobs=dict(jobs),
        seconds=round(time.monotonic() - began),
    )
    assert faults == []
    assert errors_in(tmp_path / "log") == []
    paths = document["paths"]
    operations = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert {label for label, own in statuses.items() if min(own) < 300} == operations
