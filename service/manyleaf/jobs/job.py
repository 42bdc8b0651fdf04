"""A training job: what was asked for, and how far it has come."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from manyleaf.tables.examples import DataNotes
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Task

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Promote = Literal["never", "always"]


class Recipe(BaseModel):
    """How to turn a job's input file into a model."""

    targets: list[str]
    options: DataOptions
    params: dict[str, Any]
    # As name@version.
    init_model: str | None = None


class Data(DataNotes):
    """What the job made of its table."""

    task: Task
    rows: int
    features: int
    outputs: int


class Training(BaseModel):
    """The latest boosting round."""

    stage: str = Field(description='"search" if asked for, "fit", then "refit" on all rows.')
    round: int
    rounds: int = Field(description="The limit; early stopping may end the stage sooner.")
    training_loss: float | None
    validation_loss: float | None


class Job(BaseModel):
    id: str
    status: Status
    progress: float = Field(description="From 0 to 1.")
    model: str
    promote: Promote
    dataset: str = Field(description="Its table. One that came with the job is never listed.")
    validation_dataset: str | None
    version: int | None = Field(description="The version that this job made.")
    live_version: int | None = Field(
        description="The version that the model's bare name served when this job ended."
    )
    error: str | None = Field(description="Why the job failed.")
    data: Data | None = Field(description="Present once the table has been read.")
    training: Training | None
    attempts: int = Field(description="More than 1 if the server died while this job ran.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
