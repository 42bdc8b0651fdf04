"""What a model remembers of its training."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeInt


class Report(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Every parameter as it was used, the preset's choices included.
    params: dict[str, bool | int | float | str]
    rows: NonNegativeInt
    rounds: NonNegativeInt
    metric: Literal["rmse", "log_loss"]
    # The rest is measured on rows that the scored trees were not fitted on.
    held_out_rows: NonNegativeInt = 0
    loss: float | None = None
    scores: dict[str, float] = {}


@dataclass(frozen=True)
class Curves:
    """The report's metric after each round, as (rounds, outputs) arrays."""

    training: NDArray[np.float64]
    validation: NDArray[np.float64] | None = None
