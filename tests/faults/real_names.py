"""Puts names and ids that exist into generated requests, which would otherwise end at a 404."""

import io

import polars as pl

from manyleaf.api.v2.messages import MODEL_PATHS
from tests.jobs.processes import until
from tests.store.samples import FEATURES, QUICK, TARGETS, classifier, regressor, table

REFERENCES = ["numbers", "numbers@2", "numbers@spare", "kinds", "trained"]
TENSOR = {"name": "input", "shape": [1, 3], "datatype": "FP32", "data": [1, 2, 3]}


class RealNames:
    """Requests that destroy get something of their own, so that the rest always have theirs."""

    def __init__(self, server, random):
        self._server, self._random = server, random
        self._model, self._table = regressor(), table(60)
        frame = pl.DataFrame(self._table["rows"], self._table["columns"], orient="row")
        frame.write_parquet(parquet := io.BytesIO())
        self._files = [frame.write_csv().encode(), parquet.getvalue()]
        self._datasets = [server.upload(content) for content in self._files]
        server.publish("kinds", classifier()).raise_for_status()
        self._doomed = 0
        self._publish("numbers")
        scoring = server.post("/score", json={"model": "numbers", "dataset": self._datasets[0]})
        ended = [server.outcome(own) for own in (scoring, server.submit("trained"))]
        assert [job["status"] for job in ended] == ["succeeded"] * 2
        # Only jobs that have ended, since another's events would go on.
        self._jobs = [job["id"] for job in ended]

    def put_into(self, case, *, is_plain):
        """A plain request is left with nothing generated that a route could refuse."""
        if is_plain:
            case.query, case.headers, case.method = {}, {}, case.operation.method.upper()
        self._put_into_path(case, is_plain)
        if case.operation.path in ("/predict", "/explain") and not isinstance(case.body, dict):
            case.query = {**(case.query or {}), "model": self._random.choice(REFERENCES)}
        if case.operation.path in ("/predict", "/datasets") and isinstance(case.body, bytes):
            case.body = self._random.choice([case.body, *self._files])
        if is_plain and case.operation.label == "POST /models/{name}/versions":
            case.body, case.media_type = self._model.to_bytes(), "application/octet-stream"
        if is_plain and case.operation.label == "POST /datasets":
            case.body, case.media_type = self._files[0], "text/csv"
        if fields := self._fields(case.operation.label):
            if is_plain:
                case.body, case.media_type = fields, "application/json"
            elif isinstance(case.body, dict):
                case.body = self._blend(case.body, fields)

    def is_at_risk(self, case):
        """schemathesis reuses names that it has seen in answers, and could destroy ours."""
        ours = {*REFERENCES, *self._datasets, *self._jobs}
        named = set(map(str, (case.path_parameters or {}).values()))
        is_harmless = case.method.upper() == "GET" or case.operation.path.startswith("/v2")
        return not is_harmless and bool(ours & named)

    def wait_for_jobs(self):
        until(lambda: not self._server.get("/jobs?status=queued&status=running").json(), 600)

    def _put_into_path(self, case, is_plain):
        path, method, choice = (
            case.operation.path,
            case.operation.method.upper(),
            self._random.choice,
        )
        if path.startswith("/v2/"):
            real = {"name": "numbers" if is_plain else choice(["numbers", "kinds"]), "version": "2"}
        elif path.startswith("/models/"):
            real = {"name": "numbers", "alias": "spare", "version": choice(["1", "2", "spare"])}
            real["tree"] = "1"
            if method != "GET":
                real |= {"name": self._doomed_model(), "version": "3"}
            if is_plain and method == "DELETE" and path == "/models/{name}":
                case.query = {"force": "true"}
        elif path.startswith("/datasets/"):
            doomed = method == "DELETE" and self._server.upload(self._files[0])
            real = {"id": doomed or choice(self._datasets)}
        elif path.startswith("/jobs/"):
            real = {"id": self._jobs[0] if is_plain else choice(self._jobs)}
            if method != "GET":
                real = {"id": self._cancelled_job()}
        else:
            return
        case.path_parameters = {
            name: real[name] if is_plain or self._random.random() < 0.8 else value
            for name, value in (case.path_parameters or {}).items()
        }

    def _fields(self, operation):
        reference, dataset = self._random.choice(REFERENCES), self._random.choice(self._datasets)
        return {
            "POST /predict": {"model": reference, "rows": [[1, None, 3]], "columns": FEATURES},
            "POST /train": {
                "model": "new",
                "targets": TARGETS,
                "dataset": dataset,
                "params": QUICK,
            },
            "POST /score": {"model": reference, "dataset": dataset},
            "POST /explain": {"model": reference, "rows": [[1, None, 3]], "columns": FEATURES},
            "POST /inspect": {"model": "numbers", "dataset": dataset},
            **{f"POST {path}/infer": {"inputs": [TENSOR]} for path in MODEL_PATHS},
            "POST /compare": {"models": ["numbers", reference], "dataset": dataset},
            "PUT /models/{name}/aliases/{alias}": {"version": 2},
        }.get(operation)

    def _blend(self, generated, real):
        """Among many generated fields one is nearly always refused, so often only a few stay."""
        most = self._random.choice([1, 2, 4, len(generated)])
        kept = self._random.sample(sorted(generated, key=str), min(most, len(generated)))
        blend = real | {name: generated[name] for name in kept}
        if "params" in real and isinstance(params := generated.get("params"), dict):
            blend["params"] = self._blend(params, {"n_estimators": 20})
        columns = self._table["columns"]
        stand_ins = real | {"like": "trained", "init_model": "trained", "keep": columns[:1]}
        stand_ins |= dict.fromkeys(["weight_column", "group_column", "time_column"], columns[2])
        stand_ins["validation_dataset"] = self._datasets[0]
        for name in sorted(stand_ins.keys() & set(kept) - {"params"}):
            if self._random.random() < 0.7:
                blend[name] = stand_ins[name]
        return blend

    def _publish(self, name):
        """Three versions, and an alias that can be rolled back."""
        for _ in range(3):
            self._server.publish(name, self._model).raise_for_status()
        for number in (1, 2):
            path = f"/models/{name}/aliases/spare"
            self._server.put(path, json={"version": number}).raise_for_status()

    def _doomed_model(self):
        self._server.delete(f"/models/doomed-{self._doomed}?force=true")
        self._doomed += 1
        self._publish(name := f"doomed-{self._doomed}")
        return name

    def _cancelled_job(self):
        order = {"model": "numbers", "dataset": self._datasets[0]}
        job = self._server.post("/score", json=order).raise_for_status().json()["id"]
        self._server.post(f"/jobs/{job}/cancel").raise_for_status()
        return job
