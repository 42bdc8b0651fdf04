"""The form that every source takes before a Schema is made from it or applied to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from manyleaf.errors import InputError
from manyleaf.tables.columns import Column
from manyleaf.tables.limits import DEFAULT_LIMITS
from manyleaf.tables.messages import count, error_at, nearest_hint, show_some
from manyleaf.tables.schema import first_repeated


@dataclass(frozen=True)
class Table:
    # A column whose header is blank has the name "".
    names: Sequence[str]
    rows: int
    # Reads the column at a position. Unused columns are never read, so they can hold anything.
    read: Callable[[int], Column]
    # False when the names only stand for positions.
    named: bool = True

    def __post_init__(self) -> None:
        check_names(self.names)


def check_names(names: Sequence[str]) -> None:
    DEFAULT_LIMITS.check("max_columns", len(names))
    if (name := first_repeated(list(filter(None, names)))) is not None:
        raise error_at(None, name, "the name appears twice; rename or remove one")


def positions_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    positions = dict(zip(names, range(len(names)), strict=True))
    try:
        return [positions[name] for name in wanted]
    except KeyError as absent:
        name = absent.args[0]
        hint = nearest_hint(name, list(positions.keys() - set(wanted)))
        problem = f"not found{hint}; add it or correct the name. The columns are {show_some(names)}"
        raise error_at(None, name, problem) from None


def check_width(width: int, wanted: Sequence[str], role: str) -> None:
    if width != len(wanted):
        raise InputError(
            f"the data has {count(width, 'column')}, but the model expects "
            f"{count(len(wanted), role)}; give {show_some(wanted)}, in that order"
        )
