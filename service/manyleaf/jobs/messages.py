"""What the runner and a job's process say to each other, as JSON."""

from pathlib import Path

from pydantic import BaseModel

from manyleaf.jobs.job import Comparison, CurvePoint, Data, Result, Training
from manyleaf.jobs.tasks import Recipe, Task
from manyleaf.store.files import Blob, Files, Sealed
from manyleaf.store.versions import Promotion
from manyleaf.tables.limits import Limits


class StoredModel(BaseModel):
    number: int
    model: Sealed
    row_hashes: Sealed | None


class Order(BaseModel):
    task: Task
    # The job's table, and any validation set. `scratch` is for copies of them.
    tables: list[Blob]
    scratch: Path
    # The task's, in its order.
    models: list[StoredModel]
    # The live version, if the new one must beat it.
    rival: StoredModel | None
    checkpoints: Files
    checkpoint_seconds: float
    result: Blob
    limits: Limits
    dask_scheduler: str | None
    dask_tables: str | None

    @property
    def input(self) -> Path:
        return self.tables[0].place(self.scratch)

    @property
    def validation(self) -> Path | None:
        return self.tables[1].place(self.scratch) if self.tables[1:] else None


class Update(BaseModel):
    """Columns of the job's row."""

    progress: float | None = None
    data: Data | None = None
    training: Training | None = None
    comparison: Comparison | None = None
    result: Result | None = None
    error: str | None = None


class Trained(BaseModel):
    """The model file and its rows' hashes come next."""

    recipe: Recipe
    data_sha256: str | None
    promotion: Promotion


class Message(BaseModel):
    update: Update = Update()
    points: list[CurvePoint] = []
    trained: Trained | None = None
    is_last: bool = False
