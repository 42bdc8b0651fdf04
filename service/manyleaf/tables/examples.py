"""Rows in the numeric form that training takes, and the options that choose them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from manyleaf.tables.schema import Task


@dataclass(frozen=True)
class Examples:
    # (rows, features), float32 or float64, any strides; NaN is missing.
    features: NDArray[np.floating[Any]]
    # (rows, targets): finite floats for regression, else integer positions in Target.classes.
    targets: NDArray[Any]
    # (rows,), finite, not negative and not all zero.
    weights: NDArray[np.float64] | None = None
    # The table's columns that were given no use.
    left_out: tuple[str, ...] = ()


class DataOptions(BaseModel):
    """How a table's columns are used. HTTP and the command line share these."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Task | None = Field(
        default=None,
        description="What to learn. By default, text or two-valued targets are classified "
        "and other numbers are regressed.",
    )
    features: list[str] | None = Field(
        default=None, description="The input columns. By default, every column with no other use."
    )
    ignore: list[str] = Field(default=[], description="Columns to leave out.")
    weight_column: str | None = Field(
        default=None, description="The column that holds each row's weight."
    )
