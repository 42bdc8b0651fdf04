"""What a job can be asked to do. Every model is named as name@version."""

from operator import not_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from manyleaf.tables.options import DataOptions, ReadOptions
from manyleaf.tables.output.formats import FileFormat
from manyleaf.tables.schema import Spelling

Kind = Literal["train", "score", "compare", "inspect"]
Promote = Literal["never", "always", "if_better"]


class Recipe(BaseModel):
    """How to turn a table into a model."""

    targets: list[str]
    options: DataOptions
    params: dict[str, Any]
    spelling: Spelling | None = Field(
        default=None,
        description="An earlier table's, which settles what this one leaves ambiguous.",
        exclude_if=not_,
    )


class TrainTask(Recipe):
    kind: Literal["train"] = "train"
    partitioned: str | None = None
    init_model: str | None = None
    promote: Promote = "never"
    force: bool = False

    @property
    def uses(self) -> list[str]:
        return [self.init_model] if self.init_model else []


class ScoreTask(BaseModel):
    kind: Literal["score"] = "score"
    model: str
    options: ReadOptions
    format: FileFormat
    keep: list[str]
    coverage: float | None

    @property
    def uses(self) -> list[str]:
        return [self.model]


class CompareTask(BaseModel):
    kind: Literal["compare"] = "compare"
    models: list[str]
    options: DataOptions
    new_rows_only: bool

    @property
    def uses(self) -> list[str]:
        return self.models


class InspectTask(BaseModel):
    kind: Literal["inspect"] = "inspect"
    model: str
    options: ReadOptions
    features: list[str] | None
    max_rows: int
    format: Literal["json"] = "json"

    @property
    def uses(self) -> list[str]:
        return [self.model]


Task = Annotated[TrainTask | ScoreTask | CompareTask | InspectTask, Field(discriminator="kind")]
