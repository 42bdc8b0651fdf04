"""/predict under wrk, with the server on one core and the load on another."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from operator import truediv
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks import servers
from benchmarks.options import Options
from benchmarks.report import NOT_RUN, Table, duration, verdict
from benchmarks.servers import Server
from benchmarks.serving_rig import Rig
from benchmarks.timing import median_seconds
from benchmarks.wrk import Call
from manyleaf.tables.messages import count

_ROUNDS = 21
_SLOW_ROUNDS = 7
_CONNECTIONS = 16
_BATCH = 1000
_BATCH_ROUNDS = 15
# wrk drops the answers still on their way, so many connections would count against slow servers.
_BATCH_CONNECTIONS = 2
_LARGE_BATCH = 100_000
_PAUSE_MS = 4
_IDLE_SECONDS = 10
_SECONDS_TO_CANCEL = 1
_METHOD = (
    "K = 16, 50 features, 100 trees of depth 6; XGBoost runs the same trees. Each server has one "
    "core, shared with its child processes, and wrk has another. manyleaf has metrics and a key. "
    "Contenders take turns in short runs, and every answer is checked. Each figure is a median; "
    "a ratio of rates is taken within each round, and its quartiles are in brackets. "
    "benchmarks/README.md describes the peers and the loads."
)


def run(options: Options) -> None:
    columns = ["line", "manyleaf", "compared with", "its figure", "ratio", "target"]
    table = Table("Serving", _METHOD, columns)
    names = list(filter(options.picks, _LINES))
    if not names:
        return
    if not (shutil.which("wrk") and shutil.which("taskset")) or len(os.sched_getaffinity(0)) < 2:
        table.add("skipped: it needs wrk, taskset and two cores")
        return
    cores = os.sched_getaffinity(0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rig = Rig(options, folder, min(cores), stack)
        # wrk inherits this.
        os.sched_setaffinity(0, {max(cores)})
        stack.callback(os.sched_setaffinity, 0, cores)
        for name in names:
            _LINES[name](rig, table)


def _one_row(rig: Rig, table: Table) -> None:
    calls = {
        "no model": rig.no_model(),
        "arrays": rig.arrays(1),
        "objects": rig.objects(1),
        "fastapi": rig.fastapi(),
        "mlserver": rig.mlserver(1),
    }
    rates = _rates(calls, _ROUNDS, 0.27, _CONNECTIONS)
    arrays, line = rates["arrays"], "1 row, JSON"
    _add_rates(table, line, arrays, "MLServer + XGBoost", rates.get("mlserver"), 20)
    _add_rates(table, line, arrays, "FastAPI + XGBoost", rates.get("fastapi"), 4)
    _add_rates(table, line, arrays, "the route with no model", rates["no model"], 0.7)
    _add_rates(table, "1 row as an object", rates["objects"], "as an array", arrays, 0.8)


def _batch(rig: Rig, table: Table) -> None:
    rows = rig.options.scaled(_BATCH)
    calls = {
        "JSON": rig.arrays(rows),
        "mlserver": rig.mlserver(rows),
        ".npy": rig.npy(rows),
        "Arrow": rig.arrow(rows),
    }
    rates = _rates(calls, _BATCH_ROUNDS, 1, _BATCH_CONNECTIONS)
    for form, target in ("JSON", 2), (".npy", 20):
        line, peer = f"{rows:,} rows, {form}", "MLServer + XGBoost, JSON"
        _add_rates(table, line, rates[form], peer, rates.get("mlserver"), target)
    _add_rates(table, f"{rows:,} rows, Arrow", rates["Arrow"], "as .npy", rates[".npy"], 0.8)


def _drift(rig: Rig, table: Table) -> None:
    both, rows = {"on": rig, "off": rig.without_drift()}, rig.options.scaled(_BATCH)
    for line, call, connections in (
        ("1 row, JSON", partial(Rig.arrays, rows=1), _CONNECTIONS),
        (f"{rows:,} rows, .npy", partial(Rig.npy, rows=rows), _BATCH_CONNECTIONS),
    ):
        rates = _rates({name: call(own) for name, own in both.items()}, _ROUNDS, 0.27, connections)
        _add_rates(table, line, rates["on"], "with drift off", rates["off"], 0.95)


def _v2(rig: Rig, table: Table) -> None:
    for rows, is_binary in product((1, rig.options.scaled(_BATCH)), (True, False)):
        line = f"{count(rows, 'row')}, V2 {'binary' if is_binary else 'JSON'}"
        form, own = (".npy", rig.npy(rows)) if is_binary else ("JSON", rig.arrays(rows))
        calls: dict[str, Call | None] = {"v2": rig.v2(rows, is_binary=is_binary), "own": own}
        rates = _rates(calls, _SLOW_ROUNDS, 0.4, _CONNECTIONS if rows == 1 else _BATCH_CONNECTIONS)
        _add_rates(table, f"{line}, by wrk", rates["v2"], f"/predict, {form}", rates["own"], None)
        clients = rig.clients(rows, is_binary=is_binary)
        triton, ours = zip(
            *([1 / median_seconds(own) for own in clients] for _ in range(3)), strict=True
        )
        _add_rates(
            table, f"{line}, by tritonclient", [*triton], f"/predict by httpx, {form}", [*ours], 0.8
        )


def _while_training(rig: Rig, table: Table) -> None:
    call, order = rig.arrays(1), rig.endless_training()
    full = median(call.load(1, _CONNECTIONS).per_second for _ in range(3))
    # wrk has no fixed rate, so the number of pausing connections sets it.
    trial = call.load(1, _CONNECTIONS, _PAUSE_MS).per_second
    connections = max(1, round(_CONNECTIONS * full / 2 / trial))
    quiet, busy = [], []
    for _ in range(_SLOW_ROUNDS):
        quiet.append(call.load(2, connections, _PAUSE_MS))
        with _training(rig.server, order):
            busy.append(call.load(2, connections, _PAUSE_MS))
        time.sleep(_SECONDS_TO_CANCEL)
    ours, theirs = (median(run.p99 for run in runs) for runs in (busy, quiet))
    share = median(run.per_second for run in busy) / full
    _add_times(table, f"1 row at {share:.0%} load, p99 while training", ours, "no job", theirs, 2)


def _beside_large(rig: Rig, table: Table) -> None:
    rows = rig.options.scaled(_LARGE_BATCH)
    small, large = rig.arrays(1), rig.arrays(rows)
    waits, times = [], []
    with ThreadPoolExecutor(1) as thread:
        for _ in range(3):
            during = thread.submit(small.load, 3, 1, _PAUSE_MS)
            times.append(large.load(3, 1).longest)
            waits.append(during.result().longest)
    line = f"1 row, longest wait beside {rows:,} JSON rows"
    _add_times(table, line, median(waits), "the large request", median(times), 0.1)


def _after_idle(rig: Rig, table: Table) -> None:
    call, bare = rig.arrays(1), rig.no_model()
    time.sleep(_IDLE_SECONDS)
    process = psutil.Process(rig.server.pid)

    def counts() -> tuple[int, int]:
        others = (psutil.Process(t.id) for t in process.threads() if t.id != process.pid)
        return sum(sum(t.num_ctx_switches()) for t in others), process.io_counters().read_bytes

    # The thread that follows the registry wakes by the clock, so this starts just after it has.
    before = counts()
    while counts() == before:
        time.sleep(0.005)
    time.sleep(0.02)
    before = counts()
    ours = call.send().elapsed.total_seconds()
    woken, read = (now - then for now, then in zip(counts(), before, strict=True))
    theirs = bare.send().elapsed.total_seconds()
    table.add(
        f"1 row after {_IDLE_SECONDS} s idle",
        f"{duration(ours)}, {woken} thread wake-ups, {read} bytes from disk",
        "the route with no model",
        duration(theirs),
        f"{ours / theirs:.2f}x",
        verdict("no wake-up or read", not woken and not read),
    )


def _ready(rig: Rig, table: Table) -> None:
    models, times = rig.models_folder(), []
    for _ in range(_SLOW_ROUNDS):
        with servers.manyleaf(models, rig.core) as server:
            times.append(server.seconds_to_ready)
    seconds = median(times)
    table.add("start to ready", duration(seconds), "", "", "", verdict("2 s at most", seconds <= 2))


def _jobs(rig: Rig, table: Table) -> None:
    small, endless = rig.small_training(_BATCH), rig.endless_training()
    process, turnarounds, cancels = psutil.Process(rig.server.pid), [], []
    for _ in range(_SLOW_ROUNDS):
        started = time.perf_counter()
        servers.finished_job(rig.server, content=small)
        turnarounds.append(time.perf_counter() - started)
        with _training(rig.server, endless):
            family = process.children(recursive=True)
            (trainer,) = (own for own in family if "manyleaf.jobs.process" in own.cmdline())
            time.sleep(1)
            started = time.perf_counter()
        while trainer.is_running():
            time.sleep(0.005)
        cancels.append(time.perf_counter() - started)
    for line, seconds in (
        (f"a plain job of {_BATCH:,} rows, from request to served model", median(turnarounds)),
        ("cancel, until the job's process is gone, at worst", max(cancels)),
    ):
        table.add(line, duration(seconds), "", "", "", verdict("2 s at most", seconds <= 2))


@contextmanager
def _training(server: Server, order: bytes) -> Iterator[None]:
    """A job that is adding trees throughout the block."""
    client = server.client
    path = client.post("/train", content=order).raise_for_status().headers["Location"]

    def current_round() -> int:
        job = client.get(path).json()
        if job["finished_at"]:
            raise SystemExit(f"the background job {job['status']}: {job['error']}")
        return int(job["training"]["round"]) if job["training"] else 0

    while not (first := current_round()):
        time.sleep(0.1)
    yield
    if current_round() == first:
        raise SystemExit("the background job made no progress")
    client.post(f"{path}/cancel").raise_for_status()


def _rates(
    calls: dict[str, Call | None], rounds: int, seconds: float, connections: int
) -> dict[str, list[float]]:
    """Requests a second, by round. Taking turns spreads the machine's slow spells over all."""
    rates: dict[str, list[float]] = {}
    for _, (name, call) in product(range(rounds), calls.items()):
        if call is not None:
            rates.setdefault(name, []).append(call.load(seconds, connections).per_second)
    return rates


def _add_rates(
    table: Table,
    line: str,
    ours: list[float],
    peer: str,
    theirs: list[float] | None,
    least: float | None,
) -> None:
    target = f"{least:g}x" if least else ""
    cells = [NOT_RUN, NOT_RUN, target]
    if theirs is not None:
        low, ratio, high = quantiles(map(truediv, ours, theirs, strict=True))
        ratios = f"{ratio:.2f}x ({low:.2f} to {high:.2f})"
        cells = [
            f"{median(theirs):,.0f} /s",
            ratios,
            verdict(target, ratio >= least) if least else "",
        ]
    table.add(line, f"{median(ours):,.0f} /s", peer, *cells)


def _add_times(
    table: Table, line: str, ours: float, other: str, theirs: float, most: float
) -> None:
    ratio = ours / theirs
    target = verdict(f"{most:g}x at most", ratio <= most)
    table.add(line, duration(ours), other, duration(theirs), f"{ratio:.2f}x", target)


_LINES: dict[str, Callable[[Rig, Table], None]] = {
    "one-row": _one_row,
    "batch": _batch,
    "drift": _drift,
    "v2": _v2,
    "while-training": _while_training,
    "beside-large": _beside_large,
    "after-idle": _after_idle,
    "ready": _ready,
    "jobs": _jobs,
}
