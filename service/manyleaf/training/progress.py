"""What training tells its caller after each round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Stage = Literal["search", "fit", "refit"]
# Each output's loss in training, and in validation if there is any, in the units of Model.curves.
type OutputLosses = tuple[NDArray[np.float64], NDArray[np.float64] | None]


@dataclass(frozen=True, slots=True)
class Progress:
    stage: Stage
    recipe: str
    fold: int  # from 0
    round: int
    rounds: int  # this stage's limit; early stopping may end it sooner
    fraction: float  # of the whole training; it never falls
    training_loss: float
    validation_loss: float | None
    restored_rounds: int  # how many of the rounds so far came from a checkpoint
    outputs: tuple[str, ...]
    # Works out this round's losses when called. It keeps the run's memory alive.
    by_output: Callable[[], OutputLosses]


# Returning True cancels the training.
type OnProgress = Callable[[Progress], bool | None]
