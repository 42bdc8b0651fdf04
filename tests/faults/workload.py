"""A client that trains, uploads and promotes, and remembers all that the server told it."""

import hashlib
import json
import threading

from tests.faults.form import size
from tests.jobs.processes import until
from tests.store.samples import QUICK, TARGETS, regressor, table

# About a second each, with random draws that a resumed training must repeat.
_SAMPLED = QUICK | {"n_estimators": 5000, "max_depth": 3, "subsample": 0.7, "n_jobs": 1}
_RACED = {"n_estimators": 150, "n_jobs": 1}
_FOREST = {"method": "forest", "n_estimators": 2000, "max_depth": 4, "n_jobs": 1}
RECIPES = size(short=[_SAMPLED], long=[_SAMPLED, _RACED, _FOREST])
JOBS_AT_ONCE = 2


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Workload:
    def __init__(self, victim, random):
        self._ask, self._random = victim.ask, random
        self._table = table(1000)
        self.uploadable = [regressor(shift).to_bytes() for shift in range(3)]
        self.stopping = threading.Event()
        # The job and its recipe, by Idempotency-Key.
        self.accepted = {}
        # The SHA-256 of each version, by model and number, and of each data set, by id.
        self.versions, self.datasets = {}, {}
        self.promoted, self.promotions = None, 0
        # The jobs that were seen with rounds from a checkpoint.
        self.resumed = set()

    def submit(self, key, recipe):
        body = {"model": "trained", "targets": TARGETS, "params": RECIPES[recipe]}
        body |= self._table | {"promote": "always"}
        job = self._ask("POST", "/train", {"Idempotency-Key": key}, json=body).json()["id"]
        assert self.accepted.setdefault(key, (job, recipe)) == (job, recipe), "a key made two jobs"
        return job

    def uninterrupted(self, recipe):
        """The SHA-256 of the model that this recipe gives."""
        job = self.submit(f"undisturbed-{recipe}", recipe)
        until(lambda: not self.unfinished())
        ended = self._ask("GET", f"/jobs/{job}").json()
        assert (ended["status"], ended["attempts"]) == ("succeeded", 1), ended
        return self._look_at("trained", ended["version"])

    def unfinished(self):
        jobs = self._ask("GET", "/jobs?limit=10").json()
        self.resumed |= {
            j["id"] for j in jobs if j["training"] and j["training"]["restored_rounds"]
        }
        return [job for job in jobs if not job["finished_at"]]

    def run(self):
        self._upload_model()
        while not self.stopping.wait(self._random.uniform(0, 0.25)):
            if len(self.unfinished()) < JOBS_AT_ONCE:
                self.submit(f"key-{len(self.accepted)}", self._random.randrange(len(RECIPES)))
            self._random.choice([self._upload_model, self._upload_dataset, self._promote])()
            self.look()

    def look(self):
        """Notes new versions, and checks that none has gone."""
        models = {model["name"]: model for model in self._ask("GET", "/models").json()}
        listed = {(name, number) for name in models for number in models[name]["versions"]}
        assert self.versions.keys() <= listed, "a version was lost"
        for version in sorted(listed - self.versions.keys()):
            self._look_at(*version)
        assert models["uploaded"]["aliases"]["current"] == self.promoted, "a promotion was lost"
        latest = max(models["trained"]["versions"])
        assert models["trained"]["aliases"]["current"] == latest, "published, but not promoted"

    def _look_at(self, name, number):
        content = self._ask("GET", f"/models/{name}/versions/{number}/file").content
        return self.versions.setdefault((name, number), sha256(content))

    def _upload_model(self):
        content = self._random.choice(self.uploadable)
        added = self._ask("POST", "/models/uploaded/versions?promote=always", content=content)
        self.promoted = added.json()["version"]
        assert ("uploaded", self.promoted) not in self.versions, "a number was given out twice"
        self.versions["uploaded", self.promoted] = sha256(content)

    def _upload_dataset(self):
        content = json.dumps(table(200, seed=len(self.datasets))).encode()
        self.datasets[self._ask("POST", "/datasets", content=content).json()["id"]] = sha256(
            content
        )

    def _promote(self):
        numbers = [number for name, number in self.versions if name == "uploaded"]
        self.promoted = self._random.choice(numbers)
        self._ask("PUT", "/models/uploaded/aliases/current", json={"version": self.promoted})
        self.promotions += 1
