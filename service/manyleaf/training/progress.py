"""What training tells its caller after each round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Stage = Literal["search", "fit", "refit"]


@dataclass(frozen=True, slots=True)
class Progress:
    stage: Stage
    round: int
    rounds: int  # this stage's limit; early stopping may end it sooner
    fraction: float  # of the whole training; it never falls
    training_loss: float
    validation_loss: float | None


# Returning True cancels the training.
OnProgress = Callable[[Progress], bool | None]
