"""What the runner and its training process say to each other, as JSON."""

from pathlib import Path

from pydantic import BaseModel

from manyleaf.jobs.job import Recipe, Training


class Order(BaseModel):
    input: Path
    recipe: Recipe


class Update(BaseModel):
    """A round's progress, or an error. With neither, the model file is the next message."""

    progress: float = 0.0
    training: Training | None = None
    error: str | None = None
