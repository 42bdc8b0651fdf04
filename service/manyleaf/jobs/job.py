"""A job as its owner sees it: what was asked for, and how far it has come."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from manyleaf.jobs import tasks
from manyleaf.model.report import Metric
from manyleaf.tables.examples import DataNotes
from manyleaf.tables.schema import Task

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Data(DataNotes):
    """What the job made of its table."""

    task: Task
    rows: int
    features: int
    outputs: int


class Training(BaseModel):
    """The latest boosting round."""

    stage: str = Field(description='"search" if asked for, "fit", then "refit" on all rows.')
    recipe: str
    round: int
    rounds: int = Field(description="The limit; early stopping may end the stage sooner.")
    restored_rounds: int = Field(description="How many of them came from a checkpoint.")
    training_loss: float | None
    validation_loss: float | None


class CurvePoint(BaseModel):
    """Each output's loss after one round of a recipe, on its first fold."""

    stage: str
    recipe: str
    round: int
    training: dict[str, float | None]
    validation: dict[str, float | None] | None


class Scores(BaseModel):
    model: str = Field(description='As name@version, or "new" for the version that a job made.')
    fitted_rows: int | None = Field(
        description="How many of these rows it was fitted on. Unknown for an uploaded version."
    )
    metrics: dict[str, Metric]


class Comparison(BaseModel):
    rows: int
    models: list[Scores]
    error_ratio: float | None = Field(
        description="The second's error over the first's. None if their outputs differ."
    )


class Result(BaseModel):
    """A scoring job's file."""

    rows: int
    unseen: dict[str, int] = Field(description="Cells with a category that training never saw.")
    findings: list[str]


class Job(BaseModel):
    id: str
    kind: tasks.Kind
    status: Status
    progress: float = Field(description="From 0 to 1.")
    model: str
    task: tasks.Task = Field(description="What it was asked, with every alias resolved.")
    dataset: str = Field(description="Its table. One that came with the job is never listed.")
    validation_dataset: str | None
    version: int | None = Field(description="The version that this job made.")
    live_version: int | None = Field(
        description="The version that the model's bare name served when this job ended."
    )
    live_reason: str | None = Field(description="Why, if the job made a version.")
    error: str | None = Field(description="Why the job failed, or why a delete cancelled it.")
    data: Data | None = Field(description="Present once a training table has been read.")
    training: Training | None
    comparison: Comparison | None
    result: Result | None
    attempts: int = Field(description="More than 1 if a process died while this job ran.")
    interruption: str | None = Field(description="What ended the latest attempt before this one.")
    seconds: float = Field(description="How long it has run, over all attempts.")
    request_id: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def pause_between_looks(waited: float, longest: float) -> float:
    """In seconds. It grows with the wait, so that a short job's end is seen soon."""
    return min(0.02 + waited / 20, longest)
