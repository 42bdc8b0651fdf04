"""The whole server's figures, in Prometheus's text format.

No label value comes from a request: routes and error codes are fixed at start, and a model gets
its series by being in the registry, with the names of a bounded number of its features.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from sqlalchemy.exc import DBAPIError

from manyleaf.api.problems import KINDS
from manyleaf.api.services import Services
from manyleaf.api.tally import BOUNDS, NAMED_FEATURES, STAGES, ModelTally
from manyleaf.jobs.records import JobRecords
from manyleaf.model.drift import Counts
from manyleaf.store.catalog import Catalog
from manyleaf.store.errors import StorageError
from manyleaf.store.files import is_bucket

_GAUGES = {
    "workers": ("manyleaf_workers", "Processes that answer requests."),
    "job_worker": ("manyleaf_job_worker_up", "Whether the job worker is there and can take jobs."),
    "loaded": ("manyleaf_loaded_models", "Versions in memory, over all workers."),
    "loaded_bytes": ("manyleaf_loaded_model_bytes", "Their size."),
    "resident": ("manyleaf_resident_bytes", "The workers' resident memory."),
}
# A model has this many series in each of the last four.
DRIFT_SERIES = 10
_DRIFT = {
    "rows": ("Rows in the recent window.", []),
    "alarms": ("Features and outputs that have drifted.", []),
    "feature_psi": ("The highest PSIs of the features.", ["feature"]),
    "output_psi": ("The highest PSIs of the predictions.", ["output"]),
    "missing_share": ("The highest shares of missing values.", ["feature"]),
    "unseen_share": ("The highest shares of categories that training never saw.", ["feature"]),
}


def metrics_text(services: Services) -> bytes:
    total = services.team.total()
    families = [
        *_of_requests(total["counters"]),
        *_of_models(total["counters"]["models"], services.catalog),
        *_of_drift(total["windows"], services.catalog),
        *_of_workers(total["counters"], total["gauges"]),
        *_of_storage(services),
    ]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _of_requests(counters: dict[str, Any]) -> Iterator[Metric]:
    seconds = HistogramMetricFamily(
        "manyleaf_request_seconds", "Time to answer a request.", labels=["route"]
    )
    for route, timings in counters["routes"].items():
        _add_timings(seconds, [route], timings)
    errors = CounterMetricFamily("manyleaf_errors", "Error answers.", labels=["status", "code"])
    for status, (code, *_) in KINDS.items():
        errors.add_metric([str(status), code], counters["errors"][str(status)])
    yield from (seconds, errors)


def _of_models(models: dict[str, Any], catalog: Catalog) -> Iterator[Metric]:
    seconds = HistogramMetricFamily(
        "manyleaf_predict_seconds", "Time in each stage of /predict.", labels=["model", "stage"]
    )
    rows = CounterMetricFamily("manyleaf_predicted_rows", "Rows answered.", labels=["model"])
    unseen = CounterMetricFamily(
        "manyleaf_unseen_categories",
        "Cells with a category that training never saw, which count as missing.",
        labels=["model", "feature"],
    )
    for name in catalog.entries:
        model = models.get(name) or ModelTally().values()
        for stage in STAGES:
            _add_timings(seconds, [name, stage], model[stage])
        rows.add_metric([name], model["rows"])
        for feature, cells in (_zeros(catalog, name) | model["unseen"]).items():
            unseen.add_metric([name, feature], cells)
    yield from (seconds, rows, unseen)


def _of_drift(windows: dict[str, list[float]], catalog: Catalog) -> Iterator[Metric]:
    """Of the version that each model's bare name serves."""
    families = {
        key: GaugeMetricFamily(f"manyleaf_drift_{key}", meaning, labels=["model", *labels])
        for key, (meaning, labels) in _DRIFT.items()
    }
    for name in catalog.entries:
        if (loaded := catalog.in_memory(name)) is None or loaded.window is None:
            continue
        comparer, schema = loaded.window.comparer, loaded.model.schema
        counts = Counts(loaded.model, windows.get(loaded.version.file_key))
        scores, features = comparer.scores(counts), schema.feature_names
        families["rows"].add_metric([name], counts.totals[0])
        families["alarms"].add_metric([name], int(scores[1].sum()) if scores else 0)
        if scores is None:
            continue
        (psi, _), (missing, unseen) = scores, comparer.missing(counts)
        by_name = {
            "feature_psi": (features, psi[: len(features)]),
            "output_psi": (schema.outputs, psi[len(features) :]),
            "missing_share": (features, missing),
            "unseen_share": (features, unseen),
        }
        for key, (names, values) in by_name.items():
            for at in np.argsort(-values, kind="stable")[:DRIFT_SERIES]:
                families[key].add_metric([name, names[at]], values[at])
    yield from families.values()


def _of_workers(counters: dict[str, Any], gauges: dict[str, Any]) -> Iterator[Metric]:
    for key, (name, meaning) in _GAUGES.items():
        if key in gauges:
            yield GaugeMetricFamily(name, meaning, gauges[key])
    damaged = len(gauges["damaged"])
    yield GaugeMetricFamily("manyleaf_damaged_models", "Versions that failed to load.", damaged)
    yield CounterMetricFamily("manyleaf_model_loads", "Model files loaded.", counters["loads"])
    yield CounterMetricFamily("manyleaf_cpu_seconds", "The workers' CPU time.", counters["cpu"])


def _of_storage(services: Services) -> list[Metric]:
    root = services.repository.root
    disk = shutil.disk_usage(tempfile.gettempdir() if is_bucket(root) else root)
    gauges: list[tuple[str, str, float]] = [
        ("job_queue_limit", "Jobs that may wait.", services.settings.max_queued_jobs),
        ("disk_free_bytes", "Free space for the models folder, or for copies of files.", disk.free),
        ("disk_bytes", "The size of that disk.", disk.total),
    ]
    families: list[Metric] = []
    with suppress(StorageError, DBAPIError):
        families = [*_of_jobs(services.jobs)]
    gauges.append(("database_up", "Whether the database answers.", bool(families)))
    return families + [
        GaugeMetricFamily(f"manyleaf_{name}", meaning, value) for name, meaning, value in gauges
    ]


def _of_jobs(records: JobRecords) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("manyleaf_jobs", "Jobs in the database.", labels=["status"])
    ended = CounterMetricFamily("manyleaf_finished_jobs", "Jobs ever ended.", labels=["status"])
    for family, counts in ((jobs, records.counts()), (ended, records.endings())):
        for status, count in counts.items():
            family.add_metric([status], count)
        yield family
    wait = records.longest_wait()
    yield GaugeMetricFamily(
        "manyleaf_oldest_queued_job_seconds", "Age of the oldest waiting job.", wait
    )


def _add_timings(family: HistogramMetricFamily, labels: list[str], values: Sequence[float]) -> None:
    buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(values[:-1]), strict=True)
    family.add_metric(labels, list(buckets), values[-1])


def _zeros(catalog: Catalog, name: str) -> dict[str, int]:
    """A counter that began at its first rise would hide that rise from Prometheus."""
    loaded = catalog.in_memory(name)
    features = [f.name for f in loaded.model.schema.features if f.categories] if loaded else []
    return dict.fromkeys(features if len(features) <= NAMED_FEATURES else [""], 0)
