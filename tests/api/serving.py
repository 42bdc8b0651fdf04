"""The real service, started as a user starts it."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from manyleaf.store.registry import Registry
from manyleaf.store.repository import Repository
from tests.jobs.processes import children, until
from tests.store.samples import ENDLESS, QUICK, TARGETS, register, table

SERVE = [str(Path(sys.executable).with_name("manyleaf")), "serve"]


def environment(models: Path, **settings: object) -> dict[str, str]:
    # At the default niceness, a busy machine would starve the tests' jobs.
    settings = {"models": models, "port": 0, "training_niceness": 0} | settings
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("MANYLEAF_")}
    return inherited | {f"MANYLEAF_{name.upper()}": str(value) for name, value in settings.items()}


def seed(models: Path, **histories: list) -> dict[str, Path]:
    """Registers each name's models as its versions. Returns their files by "name@number"."""
    with closing(Repository(models)) as folder:
        added = [
            register(Registry(folder), name, model)
            for name, history in histories.items()
            for model in history
        ]
        return {f"{v.model}@{v.number}": models / folder.versions[v.file_key].name for v in added}


class Server(httpx.Client):
    def __init__(self, process: subprocess.Popen, models: Path, key: str | None):
        self.process, self.models = process, models
        announcement = process.stdout.readline()
        assert announcement.startswith("manyleaf is listening on "), announcement
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = announcement.split()[-1]
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False)

    def predict(self, model, rows, **fields):
        return self.post("/predict", json={"model": model, "rows": rows, **fields})

    def submit(self, model, headers=None, **fields):
        body = {"model": model, "targets": TARGETS, "params": QUICK} | table() | fields
        return self.post("/train", json=body, headers=headers)

    def upload(self, content):
        return self.post("/datasets", content=content).raise_for_status().json()["id"]

    def publish(self, name, model, **query):
        return self.post(f"/models/{name}/versions", content=model.to_bytes(), params=query)

    def endless_job(self, model="endless"):
        """Its path, once it is training."""
        job = self.submit(model, params=ENDLESS, **table(20_000)).headers["Location"]
        until(lambda: self.get(job).json()["training"])
        return job

    def child(self, module):
        (pid,) = until(lambda: children(self.process.pid, f"manyleaf.{module}"))
        return pid

    def outcome(self, accepted):
        assert accepted.status_code == 202, accepted.text
        until(lambda: self.get(accepted.headers["Location"]).json()["finished_at"])
        return self.get(accepted.headers["Location"]).json()

    def samples(self):
        """Each series' value, by its name and then its label values in the order of their names."""
        return {
            (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
        }


@contextmanager
def serving(models: Path, command: list[str] = SERVE, log=None, **settings: object):
    variables = environment(models, **settings)
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=log, text=True
    ) as process:
        try:
            with Server(process, models, settings.get("api_key")) as server:
                until(lambda: server.get("/readyz").status_code == 200)
                yield server
        finally:
            process.terminate()


def problem(response, status):
    """The body of an answer that must be a problem with this status."""
    assert response.status_code == status, response.text
    is_v2 = response.url.path.split("/")[1] == "v2"
    media_type = "application/json" if is_v2 else "application/problem+json"
    assert response.headers["content-type"] == media_type
    body = response.json()
    assert body["status"] == status
    assert body["type"].startswith("urn:manyleaf:")
    assert "Traceback" not in body["detail"]
    return body
