"""What one run of the benchmarks was asked for."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.data import Real

_FEWEST_ROWS = 500


@dataclass(frozen=True)
class Options:
    seed: int
    threads: int
    data: Path | None
    only: list[str]
    peers: list[str]
    cap: float
    scale: float
    mlserver: Path | None
    # The patterns in `only` that have named a line so far.
    matched: set[str] = field(default_factory=set)

    def picks(self, line: str) -> bool:
        patterns = {pattern for pattern in self.only if fnmatchcase(line, pattern)}
        self.matched.update(patterns)
        return bool(patterns) or not self.only

    def scaled(self, rows: int) -> int:
        return max(min(rows, _FEWEST_ROWS), round(rows * self.scale))

    def real(self, name: str) -> Real | None:
        return None if self.data is None else Real(self.data, name, self.scale)
