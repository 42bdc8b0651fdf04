"""The matrix's lines that ask a trained model about rows."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks.data import Array
from benchmarks.matrix_baseline import Encoder, Served, as_objects, leading, read, written
from benchmarks.matrix_data import FORMATS, OUTPUTS, Sample, file_of, generate
from benchmarks.matrix_rig import SIZES, Call, Cell, Rig, compared
from benchmarks.wrk import V2_LENGTH
from manyleaf import ManyleafClassifier, ManyleafRegressor, inspection

TITLE = "Answering"
ROWS = (1, 3000, 30_000)
_TRAINING_ROWS, _ROUNDS, _COVERAGE, _GRID_POINTS = 8000, 150, 0.9, 20
# Explanations take hundreds of times a prediction's work.
_FEWER_FOR_EXPLAINING = 15
METHOD = (
    f"{', '.join(f'{rows:,}' for rows in ROWS)} rows, or a {_FEWER_FOR_EXPLAINING}th of those for "
    f"explanations, through {_ROUNDS} trees of depth 6. The baseline is XGBoost with vector leaves "
    "in the least glue that does the job: a function, a script, or a FastAPI route behind the same "
    "HTTP client. In Python, ONNX Runtime on manyleaf's export counts too. A service's drift "
    "is a prediction and then the report."
)
_EVERY = ("python", "cli", "predict", "v2", "client")
_MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "jsonl": "application/x-ndjson",
    "npy": "application/x-npy",
    "rows": "application/json",
}


@dataclass(frozen=True)
class _Line:
    name: str
    interfaces: tuple[str, ...] = _EVERY
    kind: str = "numbers"
    task: str = "regression"
    # The baseline's, which also says what is asked of manyleaf.
    method: str = "predict"
    format: str = "rows"

    @property
    def answer_format(self) -> str:
        return self.format if self.format in _MEDIA_TYPES else "csv"


_LINES = [
    *(_Line(kind, kind=kind) for kind in ("numbers", "missing", "categories", "dates")),
    _Line("sparse", ("python",), "sparse"),
    *(_Line(kind, ("python", "client"), kind) for kind in ("pandas", "polars")),
    *(_Line(task, task=task) for task in ("multilabel", "multiclass")),
    *(_Line(own, ("cli", "predict", "client"), format=own) for own in FORMATS),
    *(
        _Line(method, ("python", "cli", "predict", "client"), method=method)
        for method in ("intervals", "explain")
    ),
    _Line("drift", ("python", "predict", "client"), method="drift"),
    *(
        _Line(method, ("python",), method=method)
        for method in ("shap_values", "what_if", "permutation", "dependence")
    ),
]


def cells(rig: Rig) -> Iterator[Cell]:
    pair_for = cache(partial(_Pair, rig))
    for line in _LINES:
        interfaces = [own for own in line.interfaces if rig.picks(line.name, own)]
        is_light = line.method in ("predict", "intervals", "drift")
        for size, rows in zip(SIZES, ROWS, strict=True) if interfaces else ():
            count = rig.options.scaled(rows if is_light else -(-rows // _FEWER_FOR_EXPLAINING))
            # One row cannot be shuffled.
            count = max(count, 1 + (line.method == "permutation"))
            pair = pair_for(line.kind, line.task)
            question = _Question(rig, line, pair, pair.unseen[:count])
            for interface in interfaces:
                ours, peers = getattr(question, interface)()
                yield compared(line.name, interface, size, ours, **peers)


class _Pair:
    """A model of manyleaf's and one of XGBoost's, from the same rows, under one name."""

    def __init__(self, rig: Rig, kind: str, task: str) -> None:
        import xgboost

        whole = generate(kind, _TRAINING_ROWS + 2 * ROWS[-1], rig.options.seed)
        train, valid = whole[:_TRAINING_ROWS], whole[-ROWS[1] :]
        self.name, self.unseen = rig.name(), whole[_TRAINING_ROWS:]
        targets, objective = _TASKS[task]
        estimator = ManyleafRegressor if task == "regression" else ManyleafClassifier
        self.model = (
            estimator(preset="plain", n_estimators=_ROUNDS)
            .fit(
                train.in_python(), targets(train.Y), eval_set=(valid.in_python(), targets(valid.Y))
            )
            .model_
        )
        self.file = rig.file("manyleaf", self.model.to_bytes())
        self.is_published = False

        kinds = train.kinds()
        types = ["c" if isinstance(own, list) else "q" for own in kinds.values()]
        rows = xgboost.DMatrix(
            Encoder(kinds)(train.in_python()),
            targets(train.Y),
            feature_types=types if "c" in types else None,
        )
        params = {"multi_strategy": "multi_output_tree", "eta": 0.1, **objective}
        booster = xgboost.train(params, rows, _ROUNDS)
        booster.set_attr(kinds=json.dumps(kinds))
        self.peer_file = rig.folder / f"{self.name}.ubj"
        booster.save_model(self.peer_file)
        self.peer = Served(self.peer_file)
        self.graph = rig.file("onnx")
        self.model.to_onnx(self.graph, np.float64 if kind == "dates" else np.float32)


_TASKS: dict[str, tuple[Callable[[Array], Array], dict[str, Any]]] = {
    "regression": (lambda Y: Y, {}),
    "multilabel": (lambda Y: Y > 0, {"objective": "binary:logistic"}),
    "multiclass": (
        lambda Y: Y.argmax(axis=1),
        {"objective": "multi:softprob", "num_class": OUTPUTS},
    ),
}
type _Calls = tuple[Call, dict[str, Call]]


class _Question:
    """One line at one size. The methods named for interfaces give our call and the peers'."""

    def __init__(self, rig: Rig, line: _Line, pair: _Pair, sample: Sample) -> None:
        self._rig, self._line, self._pair, self._sample = rig, line, pair, sample
        self._is_plain = sample.kind in ("numbers", "missing")
        self._content = b"" if line.format == "rows" else file_of(sample.frame, line.format)

    def python(self) -> _Calls:
        model, peer, method = self._pair.model, self._pair.peer, self._line.method
        X, Y = self._sample.in_python(), self._sample.Y
        functions: dict[str, tuple[Any, Any]] = {
            "predict": (model.predict, peer.predict),
            "intervals": (model.predict_interval, peer.intervals),
            "explain": (model.explain, peer.drivers),
            "drift": (partial(inspection.drift, model), peer.drift),
            "shap_values": (model.shap_values, peer.shap_values),
            "what_if": (model.what_if, partial(_what_if, peer)),
            "permutation": (
                partial(inspection.importance, model, Y=Y),
                partial(_permutation, peer, Y),
            ),
            "dependence": (
                partial(inspection.partial_dependence, model, feature="column_1"),
                partial(_dependence, peer),
            ),
        }
        ours, theirs = functions[method]
        peers: dict[str, Call] = {"xgboost": partial(theirs, X)}
        if method == "predict" and self._sample.kind != "sparse":
            peers["onnxruntime"] = _onnxruntime(self._pair, X)
        return partial(ours, X), peers

    def cli(self) -> _Calls:
        rig, line = self._rig, self._line
        format_ = "csv" if line.format == "rows" else line.format
        table = rig.file(format_, file_of(self._sample.frame, format_))
        out = rig.file("csv" if line.format == "rows" else line.answer_format)
        command = "explain" if line.method == "explain" else "predict"
        flags = [f"--coverage={_COVERAGE}"] * (line.method == "intervals")
        ours = rig.command(command, self._pair.file, table, "--out", out, *flags)
        return ours, {"xgboost": rig.script(line.method, self._pair.peer_file, table, out)}

    def predict(self) -> _Calls:
        rig, line, name = self._rig, self._line, self._published()
        if line.method == "drift":
            body, accept = file_of(self._sample.frame, "npy"), {"Accept": _MEDIA_TYPES["npy"]}
            ours = _in_turn(
                rig.request(rig.server, f"/predict?model={name}", body, accept),
                rig.request(rig.server, f"/models/{name}/drift", None),
            )
            theirs = _in_turn(
                rig.request(rig.baseline, self._peer_path("npy", "npy"), body),
                rig.request(rig.baseline, f"/drift?model={name}", None),
            )
            return ours, {"fastapi": theirs}
        frame = self._sample.frame
        body = self._content or orjson.dumps(
            {"rows": frame.rows() if self._is_plain else frame.to_dicts()}
        )
        path = f"/{'explain' if line.method == 'explain' else 'predict'}?model={name}"
        path += f"&coverage={_COVERAGE}" * (line.method == "intervals")
        ours = rig.request(rig.server, path, body, {"Accept": _MEDIA_TYPES[line.answer_format]})
        theirs = rig.request(rig.baseline, self._peer_path(line.format, line.answer_format), body)
        return ours, {"fastapi": theirs}

    def v2(self) -> _Calls:
        rig, name, frame, headers = self._rig, self._published(), self._sample.frame, {}
        if self._is_plain:
            X = self._sample.in_python()
            tensor = {"name": "input", "shape": X.shape, "datatype": "FP32"}
            tensor["parameters"] = {"binary_data_size": X.nbytes}
            header = orjson.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}})
            body, headers = header + X.tobytes(), {V2_LENGTH: str(len(header))}
        else:
            tensors = [
                {"name": own.name, "shape": [len(own)], "data": own.to_list()}
                | {"datatype": "FP32" if own.dtype == pl.Float32 else "BYTES"}
                for own in frame
            ]
            body = orjson.dumps({"inputs": tensors})
        ours = rig.request(rig.server, f"/v2/models/{name}/infer", body, headers)
        return ours, {"fastapi": rig.request(rig.baseline, f"/infer?model={name}", body, headers)}

    def client(self) -> _Calls:
        client, http, name = self._rig.client, self._rig.baseline.client, self._published()
        method, table = self._line.method, self._content or self._sample.in_python()
        given = self._line.format if self._content else "npy" if self._is_plain else "arrow"
        path = self._peer_path(given, "rows" if method == "explain" else "npy")

        def theirs() -> Any:
            sent = pl.from_pandas(table) if hasattr(table, "iloc") else table
            content = (
                http.post(path, content=self._content or written(sent, given))
                .raise_for_status()
                .content
            )
            return orjson.loads(content) if method == "explain" else read(content, "npy")

        if method == "drift":
            ours = _in_turn(partial(client.predict, name, table), partial(client.drift, name))
            report = _in_turn(theirs, lambda: http.get(f"/drift?model={name}").json())
            return ours, {"fastapi": report}
        options = {"coverage": _COVERAGE} if method == "intervals" else {}
        ask: Any = client.explain if method == "explain" else client.predict
        return partial(ask, name, table, **options), {"fastapi": theirs}

    def _peer_path(self, given: str, wanted: str) -> str:
        method = {"explain": "drivers", "drift": "predict"}.get(
            self._line.method, self._line.method
        )
        return f"/answer?model={self._pair.name}&method={method}&given={given}&wanted={wanted}"

    def _published(self) -> str:
        if not self._pair.is_published:
            self._rig.client.publish(self._pair.name, self._pair.model)
            self._pair.is_published = True
        return self._pair.name


def _in_turn(first: Call, second: Call) -> Call:
    return lambda: (first(), second())


def _onnxruntime(pair: _Pair, table: Any) -> Call:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    # Its idle threads would otherwise take a core from whatever is timed next.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(pair.graph, settings)
    kinds = pair.peer.encode.kinds
    if "date" in kinds.values():

        def matrix() -> Array:
            columns = (table[name].to_numpy() for name in kinds)
            seconds = [
                own.astype("M8[s]").view("i8") if own.dtype.kind == "M" else own for own in columns
            ]
            return np.array(seconds, np.float64).T

        return lambda: session.run(None, {"X": matrix()})
    if len(session.get_inputs()) > 1:
        return lambda: session.run(None, {name: table[name].to_numpy() for name in kinds})
    return lambda: session.run(None, {"X": pair.peer.encode(table)})


def _with_column(X: Array, column: int, values: Any) -> Array:
    changed = X.copy()
    changed[:, column] = values
    return changed


def _what_if(peer: Served, X: Array) -> list[dict[str, Any]]:
    variants = np.vstack([X, *(_with_column(X, column, 0) for column in range(X.shape[1]))])
    answers = peer.predict(variants).reshape(-1, len(X), OUTPUTS)
    return as_objects(leading((answers[1:] - answers[0]).transpose(1, 2, 0)))


def _permutation(peer: Served, Y: Array, X: Array) -> Array:
    """As manyleaf does: on at most 2,000 rows, and fewer are shuffled up to ten times."""
    X, Y, random = X[:2000], Y[:2000], np.random.default_rng(0)
    columns = list(range(X.shape[1])) * min(-(-2000 // len(X)), 10)
    variants = np.vstack(
        [X, *(_with_column(X, at, random.permutation(X[:, at])) for at in columns)]
    )
    errors = np.sqrt(((peer.predict(variants).reshape(-1, *Y.shape) - Y) ** 2).mean(axis=1))
    return np.asarray(errors[1:] - errors[0])


def _dependence(peer: Served, X: Array) -> Array:
    grid = np.unique(np.quantile(X[:, 0], np.linspace(0.01, 0.99, _GRID_POINTS)))
    answers = peer.predict(np.vstack([_with_column(X, 0, value) for value in grid]))
    return np.asarray(answers.reshape(len(grid), -1, OUTPUTS).mean(axis=1))
