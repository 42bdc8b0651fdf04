"""Reading and encoding a large CSV file, against polars reading it and doing nothing else."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.isolation import Stopwatch, isolated
from benchmarks.memory import STATUS, resident
from benchmarks.options import Options
from benchmarks.report import Table, duration, verdict

_BYTES = 10**9
_ROWS_AT_ONCE = 50_000
_ROUNDS = 3
_MIB = 1 << 20
_TARGETS = [f"y{number}" for number in range(4)]
_DIALECTS: dict[str, dict[str, Any]] = {
    "numbers": {},
    "semicolons": {"separator": ";", "decimal_comma": True},
    "mixed": {},
}


@dataclass(frozen=True)
class Reading:
    seconds: float
    peak: int
    # The bytes of the numbers that training takes.
    numeric: int


def run(options: Options) -> None:
    method = (
        f"A file of {_BYTES * options.scale / 1e6:,.0f} MB, in the page cache; the best of "
        f"{_ROUNDS} turns each. polars is told the dialect and parses dates; manyleaf is told only "
        "the targets. The peak is the whole process's, over the size of the float64 data."
    )
    columns = ["file", "polars", "manyleaf", "ratio", "peak", "over the data", "targets"]
    table = Table("Reading a CSV file", method, columns)
    os.environ["POLARS_MAX_THREADS"] = str(options.threads)
    for line, dialect in _DIALECTS.items():
        if not options.picks(line):
            continue
        if not STATUS.exists():
            table.add(line, "skipped: memory is measured on Linux only")
            continue
        with TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            _write(path, line, options)
            works = [partial(_polars, path, dialect), partial(_manyleaf, path)] * _ROUNDS
            results = [isolated(work) for work in works]
        readings = [result for result in results if isinstance(result, Reading)]
        if len(readings) < len(results):
            table.add(line, next(result for result in results if result not in readings))
            continue
        theirs, mine = (min(reading.seconds for reading in readings[n::2]) for n in (0, 1))
        peak = max(reading.peak for reading in readings[1::2])
        ratio, growth = mine / theirs, peak / readings[1].numeric
        targets = verdict("1.5x the time", ratio <= 1.5), verdict("3x the data", growth < 3)
        sizes = f"{peak / _MIB:,.0f} MiB", f"{growth:.2f}x"
        table.add(
            line, duration(theirs), duration(mine), f"{ratio:.2f}x", *sizes, "; ".join(targets)
        )


def _write(path: Path, line: str, options: Options) -> None:
    import polars as pl

    random, rows = np.random.default_rng(options.seed), options.scaled(_ROWS_AT_ONCE)
    with path.open("wb") as stream:
        while stream.tell() < _BYTES * options.scale:
            floats = [f"x{number}" for number in range(20 if line == "mixed" else 50)] + _TARGETS
            columns = {name: pl.Series(random.normal(size=rows).round(6)) for name in floats}
            if line == "mixed":
                for number in range(10):
                    counts = pl.Series(random.poisson(3**number, rows))
                    columns[f"n{number}"] = counts.set(pl.Series(random.random(rows) < 0.05), None)
                for levels in 3, 12, 50, 300, 20_000:
                    words = pl.Series([f"level {level}" for level in range(levels)])
                    columns[f"c{levels}"] = words.gather(random.integers(levels, size=rows))
                columns["flag"] = pl.Series(random.random(rows) < 0.5)
                columns["day"] = pl.Series(random.integers(17_000, 20_000, rows)).cast(pl.Date)
            frame = pl.DataFrame(columns)
            frame.write_csv(stream, include_header=not stream.tell(), **_DIALECTS[line])
            stream.seek(0, os.SEEK_END)
        # Writing it back to disk must not compete with the first reading.
        os.fsync(stream.fileno())


def _polars(path: Path, dialect: dict[str, Any], watch: Stopwatch) -> Reading:
    import polars as pl

    with watch.lap():
        frame = pl.read_csv(path, try_parse_dates=True, **dialect)
    return Reading(watch.laps[0], resident("VmHWM"), 8 * frame.height * frame.width)


def _manyleaf(path: Path, watch: Stopwatch) -> Reading:
    from manyleaf.tables.files import read_examples

    with watch.lap():
        _, examples = read_examples(path, _TARGETS)
    numeric = examples.features.nbytes + examples.targets.nbytes
    return Reading(watch.laps[0], resident("VmHWM"), numeric)
