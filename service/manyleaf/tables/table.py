"""The form that every source takes before a Schema is made from it or applied to it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

# One column as its source holds it. An array holds numbers or booleans and needs no polars.
type Cells = NDArray[Any] | pl.Series


@dataclass(frozen=True)
class Table:
    # A column whose header is blank has the name "".
    names: Sequence[str]
    rows: int
    # Reads the column at a position. Unused columns are never read, so they can hold anything.
    read: Callable[[int], Cells]
    # False when the names only stand for positions.
    named: bool = True
    # Where the source's own type is categorical, even if the values look like numbers.
    categorical: Collection[int] = ()
    # Room for the training features, in their order, in which a reader has put the plain ones.
    matrix: NDArray[Any] | None = None


@dataclass(frozen=True, kw_only=True)
class LargeTable(Table):
    """Too large to hold, so `read` goes to its file each time."""

    # A column with no rows, which shows its type without reading it.
    read_empty: Callable[[int], Cells]
