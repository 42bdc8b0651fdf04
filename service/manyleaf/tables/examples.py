"""Rows in the numeric forms that training and prediction take."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from manyleaf.core.peers import ALONE, Peers

if TYPE_CHECKING:
    import polars as pl


class DataNotes(BaseModel):
    """What reading a training table decided and noticed."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # The reason for each column that is neither a feature nor a target.
    left_out: dict[str, str] = {}
    findings: tuple[str, ...] = ()
    time_column: str | None = None
    group_column: str | None = None
    task_inferred: bool = False


@dataclass(frozen=True)
class Examples:
    # (rows, features), float32 or float64, any strides; NaN is missing. Sparse input stays
    # sparse: SciPy CSC with sorted indices and no duplicates.
    features: NDArray[np.floating[Any]]
    # (rows, targets): finite floats for regression, else integer positions in Target.classes.
    targets: NDArray[Any]
    # (rows,), finite, not negative and not all zero.
    weights: NDArray[np.float64] | None = None
    # (rows, targets): False where a target is missing and `targets` holds 0. None if none is.
    known: NDArray[np.bool_] | None = None
    # (rows,), finite: validation takes the latest rows. Never given together with groups.
    times: NDArray[np.float64] | None = None
    # (rows,), codes from 0: validation takes whole groups.
    groups: NDArray[np.int64] | None = None
    notes: DataNotes = field(default_factory=DataNotes)
    # (rows, targets), finite and not negative. They multiply `weights`.
    cell_weights: NDArray[np.float64] | None = None
    # If other processes hold the rest of the table: they, and (rows,) places in the whole of it.
    peers: Peers = ALONE
    row_numbers: NDArray[np.int32] | None = None


class Batch(NamedTuple):
    """Consecutive rows to predict."""

    matrix: NDArray[np.floating[Any]]
    # Cells with a category that training never saw, for the features that have any.
    unseen: dict[str, int]
    # The columns that the caller asked to carry through, as written.
    kept: pl.DataFrame | None = None
    # What was noticed of the whole file, such as a footer that gets no answers.
    findings: tuple[str, ...] = ()
