"""What the runner and a job's process say to each other, as JSON."""

from pathlib import Path

from pydantic import BaseModel

from manyleaf.jobs.job import Comparison, CurvePoint, Data, Result, Training
from manyleaf.jobs.tasks import Recipe, Task
from manyleaf.store.files import Sealed
from manyleaf.store.versions import Promotion
from manyleaf.tables.limits import Limits


class StoredModel(BaseModel):
    number: int
    model: Sealed
    row_hashes: Sealed | None


class Order(BaseModel):
    task: Task
    input: Path
    validation: Path | None
    # The task's, in its order.
    models: list[StoredModel]
    # The live version, if the new one must beat it.
    rival: StoredModel | None
    checkpoints: Path
    checkpoint_seconds: float
    result: Path
    limits: Limits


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
    data_sha256: str
    promotion: Promotion


class Message(BaseModel):
    update: Update = Update()
    points: list[CurvePoint] = []
    trained: Trained | None = None
    is_last: bool = False
