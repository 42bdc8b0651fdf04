"""What a reader makes of another library's model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import LinkKind
from manyleaf.errors import InputError, ManyleafError, ModelFileError
from manyleaf.tables.messages import show
from manyleaf.tables.schema import Label, Library


@dataclass
class Tree:
    """Arrays by node, with the root first. Nodes that no split leads to are ignored."""

    left: NDArray[Any]  # negative at a leaf
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]  # a float64 that is at most this goes left
    missing_left: NDArray[Any]
    cover: NDArray[Any]
    values: NDArray[Any]  # (nodes, outputs); read only at the leaves
    # For the splits on categories, the codes that go left.
    sets: dict[int, NDArray[Any]] = field(default_factory=dict)


@dataclass
class Foreign:
    library: Library
    feature_count: int
    feature_names: Sequence[str] | None
    # Each run of trees adds to that many outputs, from this one on.
    trees: Mapping[int, Sequence[Tree]]
    offset: Floats
    link: LinkKind = "identity"
    # By target. A target of two classes has the second's log odds alone if the link is logistic.
    classes: Sequence[Sequence[Label]] = ()
    averages: bool = False
    # By feature, the value of each code, where the model knows that.
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    missing: float = np.nan
    # What the model does not record, and was taken to be so. The user is told.
    assumptions: Sequence[str] = ()


def refusal(what: str, remedy: str = "train it again without that") -> InputError:
    return InputError(f"{what} cannot be imported exactly; {remedy}")


def check_known(what: str, given: Iterable[Any], known: Iterable[Any]) -> None:
    """What a later release of a library adds may change its answers."""
    if unknown := set(given).difference(known):
        name = show(min(map(str, unknown)))
        raise refusal(
            f"{what} {name}, which is not known here,", "upgrade manyleaf, or do without it"
        )


@contextmanager
def reading(library: str) -> Iterator[None]:
    """Anyone may have written the file, so any field may be absent or of any type."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ManyleafError:
        raise
    except (
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelFileError(f"the {library} model is damaged or cut short: {cause:.200}") from None


def last_rounding_to(values: NDArray[np.float32]) -> Floats:
    """The largest float64 that becomes each of these as a float32. A library that casts its inputs
    and asks "at most this value?" divides float64 rows there."""
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.nextafter(values, np.float32(np.inf)).astype(np.float64)
        middle = (values.astype(np.float64) + above) / 2
        last = np.where(middle.astype(np.float32) > values, np.nextafter(middle, -np.inf), middle)
    return np.where(np.isfinite(last), last, values)


def codes_in(words: NDArray[Any]) -> NDArray[np.intp]:
    """The set bits of some 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
