"""What a model remembers of the table it was trained on."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Task = Literal["regression", "multilabel", "multiclass"]
Label = bool | int | float | str


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Feature(_Frozen):
    name: str
    kind: Literal["number"] = "number"


class Target(_Frozen):
    name: str
    # Sorted original values. Empty for regression; (negative, positive) for a label.
    classes: tuple[Label, ...] = ()


class Schema(_Frozen):
    task: Task
    features: tuple[Feature, ...]
    targets: tuple[Target, ...]
