"""What one worker counts and times. A snapshot is plain JSON, and snapshots add up."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import add
from typing import Any

import psutil

from manyleaf.api.problems import KINDS
from manyleaf.store.catalog import Catalog

UNKNOWN_ROUTE = "other"
NAMED_FEATURES = 50
STAGES = ("decode", "predict", "encode")
# Seconds. Each stage of a one-row request takes microseconds.
BOUNDS = (5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1,
          0.25, 0.5, 1.0, 2.5, 10.0)  # fmt: skip

# "counters" outlive their worker, and "gauges" do not.
type Snapshot = dict[str, Any]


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

    def values(self) -> list[float]:
        """Each bucket's own count, and then the sum."""
        return [*self._counts, self._sum]


class ModelTally:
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

    def values(self) -> dict[str, Any]:
        stages = {stage: getattr(self, stage).values() for stage in STAGES}
        return stages | {"rows": self.rows, "unseen": self.unseen.copy()}


class Tally:
    def __init__(self, catalog: Catalog) -> None:
        self.routes = {UNKNOWN_ROUTE: Timings()}
        self.models: defaultdict[str, ModelTally] = defaultdict(ModelTally)
        self._errors = dict.fromkeys(map(str, KINDS), 0)
        self._catalog = catalog

    def add_routes(self, templates: Iterable[str]) -> None:
        self.routes |= {template: Timings() for template in templates}

    def count_error(self, status: int) -> None:
        self._errors[str(status)] = self._errors.get(str(status), 0) + 1

    def forget_deleted(self) -> None:
        """Only just after a refresh, when the catalog lists every model that has answered."""
        for name in {*self.models} - self._catalog.entries.keys():
            if not any(version.model == name for version in self._catalog.loaded):
                self.models.pop(name, None)

    def snapshot(self) -> Snapshot:
        catalog = self._catalog
        sizes = [own.nbytes for own in catalog.loaded.values()]
        counters = {
            "routes": {route: own.values() for route, own in self.routes.items()},
            "errors": self._errors.copy(),
            "models": {name: own.values() for name, own in self.models.copy().items()},
            "loads": catalog.loads,
            "cpu": time.process_time(),
        }
        gauges = {
            "workers": 1,
            "loaded": len(sizes),
            "loaded_bytes": sum(sizes),
            "damaged": {version.file_key: 1 for version in [*catalog.damaged]},
            "resident": psutil.Process().memory_info().rss,
        }
        return {"counters": counters, "gauges": gauges}

    def windows(self) -> Snapshot:
        """Apart from the snapshot, since they are far larger and are needed less often."""
        kept = {v.file_key: own.window for v, own in self._catalog.loaded.items() if own.window}
        found = {key: window.cells() for key, window in kept.items()}
        return {"windows": {key: own.tolist() for key, own in found.items() if own is not None}}


def added(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        both = {key: added(first[key], second[key]) for key in first.keys() & second.keys()}
        return first | second | both
    return list(map(add, first, second, strict=True)) if isinstance(first, list) else first + second
