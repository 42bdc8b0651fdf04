"""The matrix's training lines."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks import servers
from benchmarks.data import Array, Problem
from benchmarks.losses_learners import PEERS, fit_ours, our_params, peers_with
from benchmarks.losses_problems import Line, Rows, Splits
from benchmarks.matrix_data import FEATURES, FORMATS, OUTPUTS, Sample, file_of, generate
from benchmarks.matrix_rig import SIZES, Call, Cell, Rig, seconds
from benchmarks.peers import Recipe
from benchmarks.presets import Sets, lightgbm_fit

TITLE = "Training"
ROWS = (300, 8000, 80_000)
_ROUNDS, _FOREST_TREES, _QUERY_ROWS = 60, 20, 20
METHOD = (
    f"{', '.join(f'{rows:,}' for rows in ROWS)} rows, and a fifth as many to stop on. Every "
    f"library runs up to {_ROUNDS} rounds of depth 6; a forest has {_FOREST_TREES} trees, and a "
    "file format's line one round. Python's baseline is the fastest peer. The others' adds a new "
    "process that imports the peer and reads the files. auto's is LightGBM with early stopping, "
    "and best's ten times that."
)
_BEST_RUNS = 10
# A peer this far behind at the usual size is not run on the large one.
_HOPELESS = 1.5
_REMOTE = ("cli", "train", "client")

_line = partial(Line, data="numbers", loss="squared_error", rounds=_ROUNDS)
_forest = partial(_line, method="forest", rounds=_FOREST_TREES, depth=64, max_features=0.3)
_LOSSES = ("squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie")
_LINES = [
    *(_line(loss, loss=loss) for loss in _LOSSES),
    _line("quantile", loss="quantile", quantiles=(0.1, 0.5, 0.9)),
    *(_line(loss, loss=loss) for loss in ("binary", "multilabel", "softmax", "lambdarank", "cox")),
    _line("monotone", monotone={"column_1": 1}),
    _line("leaf-wise", max_leaves=40, depth=16),
    _line("adaboost", loss="softmax", method="adaboost", rounds=_FOREST_TREES, depth=2),
    _forest("forest"),
    _forest("forest-classes", loss="softmax"),
    _line("auto"),
    _line("best"),
    *(_line(kind, data=kind) for kind in ("missing", "categories", "dates", "sparse")),
    *(_line(format_, rounds=1) for format_ in FORMATS),
]


def cells(rig: Rig) -> Iterator[Cell]:
    for line in _LINES:
        interfaces = [own for own in _interfaces(line) if rig.picks(f"fit-{line.name}", own)]
        peers = list(PEERS)
        for size, rows in zip(SIZES, ROWS, strict=True) if interfaces else ():
            job = _Job(rig, line, rig.options.scaled(rows))
            # The tiny size comes first, and warms what the others use.
            warm_up = size == "tiny"
            times = job.peer_seconds(peers, warm_up)
            if size == "usual":
                peers = [name for name in times if times[name] < _HOPELESS * min(times.values())]
            as_scripts = job.script_seconds(times, warm_up) if interfaces != ["python"] else {}
            for interface in interfaces:
                baselines = times if interface == "python" else as_scripts
                peer = min(baselines, key=baselines.__getitem__)
                ours = seconds(getattr(job, interface)(), warm_up)
                yield Cell(f"fit-{line.name}", interface, size, ours, peer, baselines[peer])


def _interfaces(line: Line) -> tuple[str, ...]:
    if line.name in FORMATS:
        return ("cli", "train")
    # No file holds a sparse matrix, and best's minutes dwarf what an interface adds.
    return ("python",) if line.name in ("sparse", "best") else ("python", *_REMOTE)


def _targets(loss: str, Y: Array, seed: int) -> Array:
    random, means = np.random.default_rng(seed), np.exp(Y / 2)
    made: dict[str, Any] = {
        "quantile": lambda: Y[:, :2],
        "poisson": lambda: random.poisson(3 * means).astype(float),
        "gamma": lambda: random.gamma(4, means / 4),
        "tweedie": lambda: random.poisson(means) * random.gamma(4, 1, Y.shape),
        "binary": lambda: (Y[:, :1] > 0).astype(np.int8),
        "multilabel": lambda: (Y > 0).astype(np.int8),
        "softmax": lambda: Y.argmax(axis=1, keepdims=True),
        "lambdarank": lambda: np.digitize(Y[:, :1], [0, 0.7, 1.4]),
        "cox": lambda: np.c_[random.exponential(means[:, 0]), random.random(len(Y)) < 0.7],
    }
    return np.asarray(made[loss]() if loss in made else Y)


class _Job:
    """One line at one size. The methods named for interfaces each give a call that trains."""

    def __init__(self, rig: Rig, line: Line, rows: int) -> None:
        self._rig, self._line, seed = rig, line, rig.options.seed
        whole = generate(line.data, rows + rows // 5, seed)
        whole = replace(whole, Y=_targets(line.loss, whole.Y, seed))
        self._samples = [whole[:rows], whole[rows:]]
        self._recipe = Recipe(rig.options.threads, seed, line.rounds, line.depth)
        self._format = line.name if line.name in FORMATS else "csv"
        self._params = our_params(line, self._splits(Sample.in_python), self._recipe)
        if line.name in ("auto", "best"):
            self._params = {"preset": line.name, "n_jobs": rig.options.threads}
        self._target_names = [f"column_{FEATURES + 1 + k}" for k in range(whole.Y.shape[1])]
        self._options: dict[str, str] = {
            "softmax": {"task": "multiclass"},
            "lambdarank": {"group_column": "query"},
        }.get(line.loss, {})
        self._frames = [*map(self._frame, self._samples[: 1 + (line.method == "gbdt")])]
        self._files: list[Any] = []

    def _queries(self, sample: Sample) -> Array | None:
        return np.arange(len(sample.Y)) // _QUERY_ROWS if self._line.loss == "lambdarank" else None

    def _splits(self, features: Any) -> Splits:
        train, valid = (
            Rows(features(own), own.Y, None, self._queries(own)) for own in self._samples
        )
        directions = [self._line.monotone.get(name, 0) for name in self._samples[0].frame.columns]
        return Splits(train, valid, valid, directions if self._line.monotone else None)

    def _frame(self, sample: Sample) -> pl.DataFrame:
        frame = sample.frame.hstack(pl.DataFrame(sample.Y, self._target_names, orient="row"))
        queries = self._queries(sample)
        return frame if queries is None else frame.with_columns(query=queries)

    def peer_seconds(self, names: list[str], warm_up: bool) -> dict[str, float]:
        line, splits = self._line, self._splits(Sample.for_peers)
        if line.name in ("auto", "best"):
            train, valid = self._samples
            problem = Problem(
                "regression", OUTPUTS, splits.train.X, train.Y, splits.valid.X, valid.Y
            )
            sets = Sets([train.frame, valid.frame, valid.frame], valid.Y, problem)
            runs = _BEST_RUNS if line.name == "best" else 1
            return {"lightgbm": runs * seconds(lightgbm_fit(sets, self._rig.options), warm_up)}
        return {
            name: seconds(partial(PEERS[name].fit, line, splits, self._recipe), warm_up)
            for name in peers_with(line, splits)
            if name in names
        }

    def script_seconds(self, fits: dict[str, float], warm_up: bool) -> dict[str, float]:
        """The same with a new process's start, for the peers that could still be the fastest."""
        self._files = [self._rig.file(self._format, file_of(f, self._format)) for f in self._frames]
        starts: dict[str, float] = {}
        totals: dict[str, float] = {}
        for name in sorted(fits, key=fits.__getitem__):
            module = PEERS[name].module
            if module not in starts and fits[name] < min(totals.values(), default=np.inf):
                starts[module] = seconds(self._rig.script("start", module, *self._files), warm_up)
                totals[name] = fits[name] + starts[module]
        return totals

    def python(self) -> Call:
        return partial(fit_ours, self._line, self._splits(Sample.in_python), self._params)

    def cli(self) -> Call:
        flags = [f"--validation={own}" for own in self._files[1:]]
        for name, value in (self._params | self._options).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                flags.append(f"--{'' if value else 'no-'}{flag}")
            else:
                flags.append(f"--{flag}={value if isinstance(value, str) else json.dumps(value)}")
        targets, out = ",".join(self._target_names), self._rig.file("manyleaf")
        return self._rig.command(
            "train", self._files[0], "--targets", targets, "--out", out, *flags
        )

    def train(self) -> Call:
        fields = {"model": self._rig.name(), "targets": self._target_names, **self._options}
        contents = (own.read_bytes() for own in self._files)
        return partial(
            servers.finished_job,
            self._rig.server,
            data=fields | {"params": json.dumps(self._params)},
            files=dict(zip(("file", "validation_file"), contents, strict=False)),
        )

    def client(self) -> Call:
        table, *validation = self._frames
        more: dict[str, Any] = {"validation": next(iter(validation), None), **self._options}
        train, name = self._rig.client.train, self._rig.name()
        return partial(train, name, table, self._target_names, self._params, progress=False, **more)
