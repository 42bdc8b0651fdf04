"""What the service counts and times, in Prometheus's text format.

No label value comes from a request: routes and error codes are fixed at start, and a model gets
its series by being in the registry, with the names of a bounded number of its features.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from manyleaf.api.problems import KINDS
from manyleaf.jobs.records import JobRecords
from manyleaf.store.catalog import Catalog

UNKNOWN_ROUTE = "other"
NAMED_FEATURES = 50
# Seconds. Each stage of a one-row request takes microseconds.
BOUNDS = (5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1,
          0.25, 0.5, 1.0, 2.5, 10.0)  # fmt: skip


class Timings:
    """A histogram that only the event loop writes.

    prometheus_client's own takes two locks per value, and a prediction records four.
    """

    __slots__ = ("_counts", "_sum")

    def __init__(self) -> None:
        self._counts = [0] * (len(BOUNDS) + 1)
        self._sum = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect_left(BOUNDS, seconds)] += 1
        self._sum += seconds

    def report(self, family: HistogramMetricFamily, *labels: str) -> None:
        buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(self._counts), strict=True)
        family.add_metric(labels, list(buckets), self._sum)


class ModelMetrics:
    def __init__(self) -> None:
        self.decode = Timings()
        self.predict = Timings()
        self.encode = Timings()
        self.rows = 0
        # Cells by feature. After NAMED_FEATURES of them, the rest share the name "".
        self.unseen: dict[str, int] = {}

    def count_unseen(self, cells: Mapping[str, int]) -> None:
        for feature, count in cells.items():
            named = feature in self.unseen or len(self.unseen) < NAMED_FEATURES
            label = feature if named else ""
            self.unseen[label] = self.unseen.get(label, 0) + count


class Metrics:
    def __init__(self, catalog: Catalog, jobs: JobRecords) -> None:
        self.routes = {UNKNOWN_ROUTE: Timings()}
        self.models: defaultdict[str, ModelMetrics] = defaultdict(ModelMetrics)
        self._errors = dict.fromkeys(KINDS, 0)
        self._catalog = catalog
        self._jobs = jobs
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def add_routes(self, templates: Iterable[str]) -> None:
        self.routes |= {template: Timings() for template in templates}

    def count_error(self, status: int) -> None:
        self._errors[status] += 1

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._request_families()
        yield from self._model_families()
        jobs = GaugeMetricFamily("manyleaf_jobs", "Training jobs by status.", labels=["status"])
        for status, count in self._jobs.counts().items():
            jobs.add_metric([status], count)
        yield jobs

    def _request_families(self) -> Iterator[Metric]:
        seconds = HistogramMetricFamily(
            "manyleaf_request_seconds", "Time to answer a request.", labels=["route"]
        )
        for route, timings in self.routes.items():
            timings.report(seconds, route)
        errors = CounterMetricFamily("manyleaf_errors", "Error answers.", labels=["status", "code"])
        for status, count in self._errors.items():
            errors.add_metric([str(status), KINDS[status][0]], count)
        yield from (seconds, errors)

    def _model_families(self) -> Iterator[Metric]:
        seconds = HistogramMetricFamily(
            "manyleaf_predict_seconds", "Time in each stage of /predict.", labels=["model", "stage"]
        )
        rows = CounterMetricFamily("manyleaf_predicted_rows", "Rows answered.", labels=["model"])
        unseen = CounterMetricFamily(
            "manyleaf_unseen_categories",
            "Cells with a category that training never saw, which count as missing.",
            labels=["model", "feature"],
        )
        for name in self._catalog.entries:
            model = self.models.get(name) or ModelMetrics()
            model.decode.report(seconds, name, "decode")
            model.predict.report(seconds, name, "predict")
            model.encode.report(seconds, name, "encode")
            rows.add_metric([name], model.rows)
            for feature, cells in (self._zeros(name) | model.unseen).items():
                unseen.add_metric([name, feature], cells)
        yield from (seconds, rows, unseen)
        sizes = [loaded.model.nbytes for loaded in self._catalog.loaded.values()]
        damaged = len(self._catalog.damaged)
        yield GaugeMetricFamily("manyleaf_loaded_models", "Versions in memory.", len(sizes))
        yield GaugeMetricFamily("manyleaf_loaded_model_bytes", "Their size.", sum(sizes))
        yield GaugeMetricFamily("manyleaf_damaged_models", "Versions that failed to load.", damaged)

    def _zeros(self, name: str) -> dict[str, int]:
        """A counter that began at its first rise would hide that rise from Prometheus."""
        loaded = self._catalog.in_memory(name)
        features = [f.name for f in loaded.model.schema.features if f.categories] if loaded else []
        return dict.fromkeys(features if len(features) <= NAMED_FEATURES else [""], 0)
