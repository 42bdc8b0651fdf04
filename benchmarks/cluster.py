"""Training on Dask workers, against one worker and against xgboost.dask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Generated
from benchmarks.isolation import Stopwatch, isolated
from benchmarks.options import Options
from benchmarks.report import Table, speed_up, timed

# XGBoost needs many minutes for a hundred rounds at this size.
_ROWS, _FEATURES, _OUTPUTS, _ROUNDS, _PEER_ROUNDS = 2_000_000, 50, 16, 100, 20
_PARTITIONS, _REPEATS = 8, 2

_STRATEGIES = {"xgboost-vector": "multi_output_tree", "xgboost-scalar": "one_output_per_tree"}

# Gives a function from rows to answers: after each round, or only after the last.
type Fit = Callable[..., Callable[[Any], Any]]


@dataclass(frozen=True)
class Result:
    seconds: float
    losses: list[float]


def run(options: Options) -> None:
    source = Generated(options.scaled(_ROWS), _FEATURES, _OUTPUTS, options.seed)
    method = (
        f"{source.rows:,} x {_FEATURES} float32, K = {_OUTPUTS}, depth 6, in {_PARTITIONS} "
        "partitions that the workers already hold. Each worker is a process with one thread, on "
        f"loopback. manyleaf's time is the better of {_REPEATS}, and includes binning. "
        "Against XGBoost it runs until its test loss is within 1% of the lower of theirs."
    )
    columns = ["library", "workers", "rounds", "time (test loss)", "ratio", "target"]
    table = Table("Dask", method, columns)

    def measure(name: str, fit: Fit, workers: int, rounds: int) -> list[Result]:
        repeats = _REPEATS if name == "manyleaf" else 1
        work = partial(_measure, source, partial(fit, rounds), workers, repeats)
        found = isolated(work, options.cap)
        shown = timed(found.seconds, found.losses[-1]) if isinstance(found, Result) else found
        table.add(name, workers, rounds, shown)
        return [found] if isinstance(found, Result) else []

    if not (options.picks("two-workers") | options.picks("xgboost-dask")):
        return
    for two in measure("manyleaf", _ours, 2, _ROUNDS):
        for one in measure("manyleaf", _ours, 1, _ROUNDS) if options.picks("two-workers") else ():
            table.add(
                "two workers over one", "", "", "", *speed_up(two.seconds, [one.seconds], 1.6)
            )
        theirs = [
            result
            for name, strategy in _STRATEGIES.items()
            if name in options.peers and options.picks("xgboost-dask")
            for result in measure(name, partial(_xgboost, strategy), 2, _PEER_ROUNDS)
        ]
        goal = 1.01 * min((own.losses[-1] for own in theirs), default=0)
        for rounds in np.flatnonzero(np.array(two.losses) <= goal)[:1] + 1:
            for ours in measure("manyleaf", _ours, 2, int(rounds)):
                ratio = speed_up(ours.seconds, [own.seconds for own in theirs], 5)
                table.add("over xgboost.dask", "", "", "", *ratio)


def _ours(rounds: int, client: Any, X: Any, Y: Any) -> Callable[[Any], Any]:
    from manyleaf import ManyleafRegressor

    return ManyleafRegressor(preset="plain", n_estimators=rounds).fit(X, Y).staged_predict


def _xgboost(strategy: str, rounds: int, client: Any, X: Any, Y: Any) -> Any:
    from xgboost import collective, dask

    params = {"multi_strategy": strategy, "max_depth": 6, "eta": 0.1, "max_bin": 255, "nthread": 1}
    binned = dask.DaskQuantileDMatrix(client, X, Y, max_bin=255)
    loopback = collective.Config(tracker_host_ip="127.0.0.1")
    booster = dask.train(client, params, binned, rounds, coll_cfg=loopback)["booster"]
    return lambda rows: [booster.inplace_predict(rows)]


def _measure(source: Generated, fit: Fit, workers: int, repeats: int, watch: Stopwatch) -> Result:
    import dask
    import dask.array
    import distributed

    def spread(whole: Any) -> Any:
        addresses = list(client.nthreads()) * _PARTITIONS
        return dask.array.concatenate(
            [
                dask.array.from_delayed(
                    dask.delayed(client.scatter(own, [address])), own.shape, own.dtype
                )
                for own, address in zip(np.array_split(whole, _PARTITIONS), addresses, strict=False)
            ]
        )

    problem = source.load()
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=workers, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        X, Y = spread(problem.X), spread(problem.Y)
        for _ in range(repeats):
            with watch.lap():
                predict = fit(client, X, Y)
    return Result(min(watch.laps), list(map(problem.loss, predict(problem.X_test))))
