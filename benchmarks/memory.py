"""Peak memory against XGBoost, and how time and memory grow with the rows."""

import importlib
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import ours
from benchmarks.data import Generated
from benchmarks.isolation import Capped, Failed, Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.peers import PEERS, Learner, Recipe
from benchmarks.report import NOT_RUN, Table, timed, verdict

_ROWS, _FEATURES, _OUTPUTS = 1_000_000, 50, 16
# The peak comes in the first rounds, and XGBoost needs minutes for a hundred at this size.
_PEAK_ROUNDS = 10
_MIB = 1 << 20
STATUS = Path("/proc/self/status")


@dataclass(frozen=True)
class Usage:
    seconds: float
    loss: float
    # Resident bytes: the process's peak while fitting, and how much of that the fit added.
    peak: int
    added: int


def run(options: Options) -> None:
    if options.picks("peak"):
        _compare_peaks(options)
    if options.picks("ten-times"):
        _compare_sizes(options)


def _compare_peaks(options: Options) -> None:
    rows = options.scaled(_ROWS)
    method = (
        f"{rows:,} x {_FEATURES} float32, K = {_OUTPUTS}, {_PEAK_ROUNDS} rounds. The peak is the "
        "resident size of the whole process, the caller's arrays included; the fit adds the rest. "
        "Ratios are manyleaf's over the peer's."
    )
    columns = ["library", "time (test loss)", "peak", "added by the fit"]
    table = Table("Peak memory", method, [*columns, "ratio of peaks", "ratio of added", "target"])
    recipe = Recipe(options.threads, options.seed, _PEAK_ROUNDS)
    mine = _usage(ours.learner(), rows, recipe, None)
    table.add("manyleaf", *_cells(mine))
    for name in options.peers:
        if name.startswith("xgboost"):
            theirs = _usage(PEERS[name], rows, recipe, options.cap)
            ratios = []
            if isinstance(mine, Usage) and isinstance(theirs, Usage):
                peak, added = mine.peak / theirs.peak, mine.added / max(theirs.added, 1)
                ratios = [f"{peak:.2f}", f"{added:.2f}", verdict("peak 0.5 at most", peak <= 0.5)]
            table.add(name, *_cells(theirs), *ratios)


def _compare_sizes(options: Options) -> None:
    rows = options.scaled(_ROWS // 10)
    method = f"manyleaf alone: {_FEATURES} features, K = {_OUTPUTS}, 100 rounds."
    columns = ["rows", "time (test loss)", "peak", "added by the fit", "target"]
    table = Table("Ten times the rows", method, columns)
    recipe = Recipe(options.threads, options.seed)
    small, large = (_usage(ours.learner(), size, recipe, None) for size in (rows, 10 * rows))
    table.add(f"{rows:,}", *_cells(small))
    table.add(f"{10 * rows:,}", *_cells(large))
    if isinstance(small, Usage) and isinstance(large, Usage):
        ratios = [
            large.seconds / small.seconds,
            large.peak / small.peak,
            large.added / max(small.added, 1),
        ]
        table.add(
            "ratio", *(f"{r:.1f}x" for r in ratios), verdict("11x at most", max(ratios) <= 11)
        )


def _cells(usage: Usage | Capped | Failed) -> list[object]:
    if not isinstance(usage, Usage):
        return [usage, NOT_RUN, NOT_RUN]
    sizes = [f"{size / _MIB:,.0f} MiB" for size in (usage.peak, usage.added)]
    return [timed(usage.seconds, usage.loss), *sizes]


def _usage(
    learner: Learner, rows: int, recipe: Recipe, cap: float | None
) -> Usage | Capped | Failed:
    if not STATUS.exists():
        return Failed("memory is measured on Linux only")
    source = Generated(rows, _FEATURES, _OUTPUTS, recipe.seed)
    return isolated(partial(_measure, learner, source, recipe), cap)


def _measure(learner: Learner, source: Generated, recipe: Recipe, watch: Stopwatch) -> Usage:
    importlib.import_module(learner.module)
    problem = source.load()
    # Resets the high-water mark, which generating the data has raised.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    with watch.lap():
        fitted = learner.fit(problem, recipe)
    peak = resident("VmHWM")
    return Usage(watch.laps[0], problem.loss(fitted.predict(problem.X_test)), peak, peak - before)


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", STATUS.read_text())[0])
