"""What the runner and its training process say to each other, as JSON."""

from pathlib import Path

from pydantic import BaseModel

from manyleaf.jobs.job import Data, Recipe, Training
from manyleaf.tables.limits import Limits


class Order(BaseModel):
    input: Path
    validation: Path | None
    init_model: Path | None
    recipe: Recipe
    limits: Limits


class Update(BaseModel):
    """What was read, a round's progress, or an error. With none, the model file comes next."""

    data: Data | None = None
    progress: float = 0.0
    training: Training | None = None
    error: str | None = None
