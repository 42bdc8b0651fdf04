"""The service's routes as methods. docs/python.md has examples."""

import io
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self
from urllib.parse import quote

import numpy as np
import orjson
from numpy.typing import NDArray

from manyleaf.client.bodies import body_of, json_of
from manyleaf.client.connection import Connection, JobError, ServiceError
from manyleaf.jobs.job import Job, pause_between_looks
from manyleaf.jobs.tasks import Promote
from manyleaf.model.drift import Drift
from manyleaf.model.drivers import Explained, WhatIf
from manyleaf.model.model import Model, model_of
from manyleaf.progress_bar import job_bar
from manyleaf.tables.output.formats import FileFormat

if TYPE_CHECKING:
    import polars as pl

USUAL_URL = "http://127.0.0.1:8000"
_LONGEST_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Published:
    model: str
    version: int
    live_version: int
    live_reason: str


class Client:
    """`url` and `key` default to MANYLEAF_URL and to MANYLEAF_API_KEY or MANYLEAF_PREDICT_KEY.

    A table is a path, a file's bytes, a frame, an array, or a list of rows. A model is named as
    "name", "name@3" or "name@alias". `options` are those of the HTTP route.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 3,
    ) -> None:
        url = url or os.environ.get("MANYLEAF_URL") or USUAL_URL
        key = key or os.environ.get("MANYLEAF_API_KEY") or os.environ.get("MANYLEAF_PREDICT_KEY")
        self._connection = Connection(url, key, timeout, retries)
        self._send = self._connection.send

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def predict(self, model: str, table: Any, **options: Any) -> NDArray[np.float64]:
        """(rows, outputs); probabilities for a classifier."""
        content = self._about_rows("/predict", model, table, options, "application/x-npy")
        predictions: NDArray[np.float64] = np.load(io.BytesIO(content))
        return predictions

    def predict_frame(self, model: str, table: Any, **options: Any) -> pl.DataFrame:
        """With the outputs' names, a classifier's labels, and any columns named in `keep`."""
        import polars as pl

        accept = "application/vnd.apache.arrow.stream"
        return pl.read_ipc_stream(self._about_rows("/predict", model, table, options, accept))

    def explain(
        self,
        model: str,
        table: Any,
        top: int = 3,
        outputs: Sequence[str] | None = None,
        **options: Any,
    ) -> list[list[Explained]]:
        return self._explanations(model, table, options | {"top": top, "outputs": outputs})

    def what_if(
        self,
        model: str,
        table: Any,
        values: Mapping[str, Any] | Sequence[str] | None = None,
        top: int = 3,
        outputs: Sequence[str] | None = None,
        **options: Any,
    ) -> list[list[WhatIf]]:
        given = None if values is None else json_of(values).decode()
        return self._explanations(
            model,
            table,
            options | {"top": top, "outputs": outputs, "mode": "what_if", "values": given},
        )

    def train(
        self,
        model: str,
        table: Any,
        targets: Sequence[str] | None = None,
        params: Mapping[str, Any] | None = None,
        *,
        validation: Any = None,
        promote: Promote = "never",
        wait: bool = True,
        progress: bool = True,
        **options: Any,
    ) -> Job:
        """Uploads the table, and by default waits for the job, which has the new `version`."""
        order: dict[str, Any] = {"model": model, "params": params, "promote": promote} | options
        order["targets"] = [targets] if isinstance(targets, str) else targets
        with ExitStack() as uploads:
            for field, own in (("dataset", table), ("validation_dataset", validation)):
                if own is not None:
                    order[field] = uploads.enter_context(self._uploaded(own))
            job = self._submit("/train", order)
        return self.wait(job, progress=progress) if wait else job

    def score(
        self, model: str, table: Any, out: BinaryIO, format: FileFormat = "csv", **options: Any
    ) -> Job:
        """Predicts a table of any size as a job, and writes the answers to `out`."""
        with self._uploaded(table) as dataset:
            job = self._submit(
                "/score", {"model": model, "dataset": dataset, "format": format} | options
            )
        job = self.wait(job, progress=False)
        with self._connection.stream(f"{_job_path(job)}/result") as response:
            out.writelines(response.iter_bytes())
        self._tidy(_job_path(job))
        return job

    def job(self, job: Job | str) -> Job:
        return Job.model_validate_json(self._send("GET", _job_path(job)).content)

    def cancel(self, job: Job | str) -> Job:
        return Job.model_validate_json(self._send("POST", f"{_job_path(job)}/cancel").content)

    def wait(self, job: Job | str, timeout: float | None = None, *, progress: bool = True) -> Job:
        """Raises JobError unless it succeeds. After a TimeoutError, the job goes on."""
        began = time.monotonic()
        with job_bar(is_shown=progress) as show:
            while (job := self.job(job)).finished_at is None:
                show(job.progress, job.training or job.status)
                waited = time.monotonic() - began
                if timeout is not None and waited > timeout:
                    raise TimeoutError(f"job {job.id} is still {job.status}")
                time.sleep(pause_between_looks(waited, _LONGEST_PAUSE_SECONDS))
            if job.status != "succeeded":
                raise JobError(job)
            show(1, job.training or job.status)
        return job

    def upload(self, table: Any) -> str:
        """Stores a data set, and gives its id."""
        with body_of(table, is_data_set=True) as content:
            response = self._send("POST", "/datasets", content=content, is_repeatable=False)
        return str(response.json()["id"])

    def models(self) -> dict[str, dict[str, int]]:
        """Each model's aliases."""
        return {own["name"]: own["aliases"] for own in self._send("GET", "/models").json()}

    def describe(self, name: str) -> dict[str, Any]:
        """Its inputs, outputs and versions, as GET /models/{name} has them."""
        return dict(self._send("GET", _path("models", name)).json())

    def drift(self, model: str) -> Drift:
        return Drift.model_validate_json(self._send("GET", _path("models", model, "drift")).content)

    def promote(
        self, name: str, version: int, alias: str = "current", *, force: bool = False
    ) -> dict[str, int]:
        """Points the alias at the version, and gives all the model's aliases."""
        target = {"version": version, "force": force}
        response = self._send("PUT", _path("models", name, "aliases", alias), json=target)
        return dict(response.json()["aliases"])

    def rollback(self, name: str, alias: str = "current", *, force: bool = False) -> dict[str, int]:
        path = _path("models", name, "aliases", alias, "rollback")
        response = self._send("POST", path, params={"force": force}, is_repeatable=False)
        return dict(response.json()["aliases"])

    def publish(
        self,
        name: str,
        model: Model | str | os.PathLike[str],
        *,
        promote: bool = False,
        force: bool = False,
    ) -> Published:
        """Adds a Model, or a model file, as the next version."""
        content = (
            Path(model).read_bytes()
            if isinstance(model, str | os.PathLike)
            else model_of(model).to_bytes()
        )
        query = {"promote": "always" if promote else "never", "force": force}
        path = _path("models", name, "versions")
        added = self._send("POST", path, content=content, params=query, is_repeatable=False).json()
        return Published(name, added["version"], added["live_version"], added["live_reason"])

    def download(self, model: str) -> Model:
        name, _, tag = model.partition("@")
        path = _path("models", name, "versions", tag or "current", "file")
        return Model.from_bytes(self._send("GET", path).content)

    def _about_rows(
        self, path: str, model: str, table: Any, options: Mapping[str, Any], accept: str
    ) -> bytes:
        query = _given({"model": model, **options})
        with body_of(table) as content:
            return self._send(
                "POST", path, content=content, params=query, headers={"Accept": accept}
            ).content

    def _explanations(self, model: str, table: Any, options: Mapping[str, Any]) -> list[Any]:
        content = self._about_rows("/explain", model, table, options, "application/json")
        return list(orjson.loads(content)["explanations"])

    def _submit(self, path: str, order: Mapping[str, Any]) -> Job:
        # With this key, a repeat gets the same job.
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Content-Type": "application/json"}
        response = self._send("POST", path, content=json_of(_given(order)), headers=headers)
        return Job.model_validate_json(response.content)

    @contextmanager
    def _uploaded(self, table: Any) -> Iterator[str]:
        """The service keeps a deleted data set's file for the jobs that it has accepted."""
        dataset = self.upload(table)
        try:
            yield dataset
        finally:
            self._tidy(f"/datasets/{dataset}")

    def _tidy(self, path: str) -> None:
        with suppress(ServiceError):
            self._send("DELETE", path)


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _job_path(job: Job | str) -> str:
    return _path("jobs", job if isinstance(job, str) else job.id)


def _path(*steps: str) -> str:
    # Dots too, or a name like ".." would lead to another route.
    return "".join(f"/{quote(step, safe='@').replace('.', '%2E')}" for step in steps)
