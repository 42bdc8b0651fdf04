"""Peak memory to train on a file that is larger than that."""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from benchmarks.data import Generated
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.memory import resident
from benchmarks.options import Options
from benchmarks.report import Table, duration, verdict

_ROWS, _FEATURES, _OUTPUTS, _ROUNDS, _GROUPS = 20_000_000, 50, 8, 10, 20
_TARGETS = [f"y{number}" for number in range(_OUTPUTS)]
_MOST_BYTES = 4e9


def run(options: Options) -> None:
    presets = [preset for preset in ("plain", "auto") if options.picks(f"stream-{preset}")]
    if not presets:
        return
    rows = options.scaled(_ROWS // _GROUPS)
    method = (
        f"A Parquet file of {rows * _GROUPS:,} x {_FEATURES} float32, K = {_OUTPUTS}, in {_GROUPS} "
        f"like row groups; {_ROUNDS} rounds. The peak is the resident size of the whole process."
    )
    table = Table(
        "A file larger than memory", method, ["preset", "reading", "training", "peak", "target"]
    )
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "table.parquet"), rows, options.seed)
        for preset in presets:
            found = isolated(partial(_measure, path, preset, options.threads))
            if not isinstance(found, tuple):
                table.add(preset, found)
                continue
            laps, peak = found
            met = verdict("under 4 GB", peak < _MOST_BYTES)
            table.add(preset, *map(duration, laps), f"{peak / 1e9:.2f} GB", met)


def _write(path: Path, rows: int, seed: int) -> None:
    problem = Generated(rows, _FEATURES, _OUTPUTS, seed).load()
    X, Y = problem.X.T.copy(), problem.Y.T.copy()
    names = [f"x{number}" for number in range(_FEATURES)] + _TARGETS
    schema = pa.schema(dict.fromkeys(names, pa.float32()))
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for number in range(_GROUPS):
            # Stretched a little, so that no row is a copy of another.
            writer.write_table(pa.table([*(X * (1 + number / 1000)), *Y], schema=schema))


def _measure(path: Path, preset: str, threads: int, watch: Stopwatch) -> tuple[list[float], int]:
    from manyleaf.tables.files import read_examples
    from manyleaf.training.params import Params
    from manyleaf.training.train import train

    params = Params.parse({"preset": preset, "n_estimators": _ROUNDS, "n_jobs": threads})
    with watch.lap():
        schema, examples = read_examples(path, _TARGETS)
    with watch.lap():
        train(schema, examples, params)
    return watch.laps, resident("VmHWM")
