"""Promotions and rollbacks while two workers answer, and what /metrics makes of it all."""

import json
import os
import signal
import time
from contextlib import closing
from http.client import HTTPException
from random import Random
from statistics import median

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.serving import seed, serving
from tests.faults.form import IS_LONG, KEY, SEED, errors_in, report, size
from tests.faults.traffic import Caller, line_to, predictions_of, running
from tests.jobs.processes import has_ended, until
from tests.store.samples import TARGETS, fit, table

pytestmark = pytest.mark.slow

MOVES = size(short=12, long=200)
VERSIONS = 4
ROWS = [[0.5, -1.0, 2.0, "north"], [1.5, 0.25, -0.5, "south"], [0.0, 1.0, 0.5, "west"]]
CSV = "\n".join(",".join(map(str, row)) for row in [["a", "b", "c", "side"], *ROWS])
# A worker reads the first itself. The second goes to a parser process, with the version's schema.
REQUESTS = [("/predict", json.dumps({"model": "m", "rows": ROWS})), ("/predict?model=m", CSV)]
ROWS_TOTAL = "manyleaf_predicted_rows_total", "m"


def version_model(number):
    """Each numbers the categories its own way, so one's reader does not go with another's trees."""
    sides = [*(f"east {n}" for n in range(number)), "north", "south", "west"]
    data, rows = table(shift=number), []
    for n, (a, b, c, y, z) in enumerate(data["rows"]):
        rows.append([a, b, c, sides[n % len(sides)], y + 3 * (n % len(sides)), z])
    return fit({"columns": ["a", "b", "c", "side", *TARGETS], "rows": rows}, TARGETS)


class Counters:
    """Reads /metrics from any worker, and checks that no count or sum is below its last reading."""

    def __init__(self):
        self.last, self.readings = {}, 0

    def rows(self, server, worker):
        with closing(line_to(server, worker)) as line:
            status, text = line.ask("GET", "/metrics")
        assert status == 200
        now = {
            (sample.name, *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text.decode())
            for sample in family.samples
            if family.type in ("counter", "histogram")
        }
        assert {key: (old, now.get(key)) for key, old in self.last.items() if now[key] < old} == {}
        self.last, self.readings = now, self.readings + 1
        return now[ROWS_TOTAL]

    def check_total(self, server, workers, callers):
        sent = len(ROWS) * sum(caller.answers for caller in callers)
        until(lambda: self.rows(server, workers[0]) >= sent, 30)
        assert [self.rows(server, worker) for worker in workers] == [sent] * len(workers)
        return sent


def move(line, random, history):
    """Promotes or rolls back. `history` ends with the version that is then current."""
    if len(history) > 1 and random.random() < 0.35:
        history.pop()
        status, body = line.ask("POST", "/models/m/aliases/current/rollback")
    else:
        history.append(random.choice([n for n in range(1, VERSIONS + 1) if n != history[-1]]))
        target = json.dumps({"version": history[-1]})
        status, body = line.ask("PUT", "/models/m/aliases/current", target)
    assert (status, json.loads(body).get("aliases")) == (200, {"current": history[-1]})


def test_promotions_under_load_give_whole_answers_and_metrics_that_add_up(tmp_path):
    def check(status, answer):
        assert status == 200, answer
        assert answer["predictions"] == expected[answer["version"]]
        return answer["version"]

    def callers_of(worker, requests=REQUESTS):
        return [Caller(line_to(server, worker), *request, check, 0.001) for request in requests]

    random, counters = Random(SEED), Counters()
    models = [version_model(number) for number in range(1, VERSIONS + 1)]
    expected = {number: predictions_of(own, ROWS) for number, own in enumerate(models, 1)}
    assert len(set(map(str, expected.values()))) == VERSIONS
    seed(tmp_path / "models", m=models)
    # With no cache, each worker loads the version anew at every move.
    settings = {"api_key": KEY, "workers": 2, "model_cache_bytes": 0}
    with (
        (tmp_path / "log").open("w") as log,
        serving(tmp_path / "models", log=log, **settings) as server,
    ):
        workers = [server.process.pid, server.child("api.worker")]
        until(lambda: server.samples()["manyleaf_workers",] == 2)
        callers = [caller for worker in workers for caller in callers_of(worker)]
        history, served, lags, began = [1], [1], [], time.monotonic()
        with running(callers) as wait_for:
            wait_for(lambda: all(caller.answers for caller in callers))
            for _ in range(MOVES):
                # Or the moves would fall into step with the workers' looks at the registry.
                time.sleep(random.uniform(0, 0.1))
                with closing(line_to(server, random.choice(workers))) as line:
                    asked = time.monotonic()
                    move(line, random, history)
                served.append(history[-1])
                wait_for(lambda: all(caller.sees(history[-1]) for caller in callers))
                lags.append(max(caller.changes[-1][1] for caller in callers) - asked)
                counters.rows(server, random.choice(workers))
        seconds, answers = time.monotonic() - began, sum(caller.answers for caller in callers)
        for caller in callers:
            assert [version for version, _ in caller.changes] == served
        counters.check_total(server, workers, callers)

        # A worker dies with all its rows reported. The other answers on, and a new one joins.
        callers += (survivors := callers_of(workers[0], REQUESTS[:1]))
        with running(survivors) as wait_for:
            os.kill(workers[1], signal.SIGKILL)
            wait_for(lambda: counters.rows(server, workers[0]) and has_ended(workers[1]))
            workers[1] = server.child("api.worker")
            wait_for(lambda: server.samples()["manyleaf_workers",] == 2)
        callers += (newcomers := callers_of(workers[1], REQUESTS[:1]))
        with running(newcomers) as wait_for:
            wait_for(lambda: newcomers[0].answers > 100)
        sent = counters.check_total(server, workers, callers)

        # One that dies while it answers takes with it only the rows since its last report.
        (doomed,) = callers_of(workers[1], REQUESTS[:1])
        with pytest.raises((OSError, HTTPException)), running([doomed]) as wait_for:  # noqa: PT012
            wait_for(lambda: counters.rows(server, workers[0]) > sent)
            os.kill(workers[1], signal.SIGKILL)
            wait_for(lambda: False)
        until(lambda: server.samples()["manyleaf_workers",] == 1)
        # The request that was cut off may have been counted.
        assert sent < counters.rows(server, workers[0]) <= sent + len(ROWS) * (doomed.answers + 1)

    assert [entry.get("worker") for entry in errors_in(tmp_path / "log")] == [
        "manyleaf.api.worker"
    ] * 2
    report(
        f"{MOVES} promotions and rollbacks",
        answers=f"{answers:,} in {seconds:.0f} s",
        until_every_worker_served_it=f"median {median(lags):.3f} s, longest {max(lags):.3f} s",
        rows_sent_and_counted=f"{sent:,}",
        readings_of_metrics=counters.readings,
    )
    assert not IS_LONG or max(lags) < 1
