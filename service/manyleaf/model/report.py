"""What a model remembers of its training."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from manyleaf.tables.examples import DataNotes

HeldOut = Literal["validation set", "latest rows", "whole groups", "stratified", "random"]


class Report(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Every parameter as it was used, the preset's choices included.
    params: dict[str, bool | int | float | str]
    rows: NonNegativeInt
    rounds: NonNegativeInt
    metric: Literal["rmse", "log_loss"]
    data: DataNotes = DataNotes()
    # The rest is measured on rows that the scored trees were not fitted on.
    held_out: HeldOut | None = None
    held_out_rows: NonNegativeInt = 0
    loss: float | None = None
    # None for an output that is masked in every held-out row.
    scores: dict[str, float | None] = {}


@dataclass(frozen=True)
class Curves:
    """The report's metric after each round, as (rounds, outputs) arrays."""

    training: NDArray[np.float64]
    validation: NDArray[np.float64] | None = None
