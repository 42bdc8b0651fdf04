"""Finding columns by name, whatever the letter case and spacing."""

import re
import unicodedata
from collections.abc import Sequence

from manyleaf.errors import InputError
from manyleaf.tables.messages import count, error_at, nearest_hint, show, show_some
from manyleaf.tables.schema import Schema, default_names, first_repeated

# NumPy starts a header with #.
_GAPS = re.compile(r"^#|[\s_\u200b\ufeff]+")
# What pandas calls a column that had no name, once it has been read or saved again.
_PLACEHOLDER = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def fold(name: str) -> str:
    return _GAPS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def tidy(name: str) -> str:
    """A file's name for a column, or "" if it has none."""
    return unless_placeholder(" ".join(name.replace("\ufeff", "").split()))


def unless_placeholder(name: str) -> str:
    return "" if _PLACEHOLDER.fullmatch(name) or name.isspace() else name


def check_names(names: Sequence[str]) -> None:
    if (name := first_repeated(list(filter(None, names)))) is not None:
        raise error_at(None, name, "the name appears twice; rename or remove one")


def find(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Each wanted name's position. An exact match comes first, and takes its column."""
    exact = dict(zip(names, range(len(names)), strict=True))
    exact.pop("", None)
    positions = list(map(exact.get, wanted))
    if None not in positions:
        return positions
    # Only an imported model has a feature called "Unnamed: 0", a name that readers blank.
    blanks = (position for position, name in enumerate(names) if not name)
    for index, name in enumerate(wanted):
        if positions[index] is None and _PLACEHOLDER.fullmatch(name):
            positions[index] = next(blanks, None)
    alike: dict[str, list[str]] = {}
    for name in sorted(exact.keys() - set(wanted)):
        alike.setdefault(fold(name), []).append(name)
    for index, name in enumerate(wanted):
        if positions[index] is None and (matches := alike.pop(fold(name), None)):
            if len(matches) > 1:
                raise error_at(None, name, f"it could be any of {show_some(matches)}; keep one")
            positions[index] = exact[matches[0]]
    return positions


def positions_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    positions = find(wanted, names)
    if None in positions:
        name = wanted[positions.index(None)]
        taken = set(wanted)
        if "," in name and None not in find(list(map(str.strip, name.split(","))), names):
            raise error_at(None, name, "not found; give each name by itself, or repeat the field")
        hint = nearest_hint(name, [other for other in names if other not in taken])
        problem = f"not found{hint}; add it or correct the name. The columns are {show_some(names)}"
        raise error_at(None, name, problem)
    return [position for position in positions if position is not None]


def feature_positions(names: Sequence[str], schema: Schema, *, named: bool = True) -> Sequence[int]:
    """Where the model's features are: by name, or by position when either side has no names."""
    wanted = schema.feature_names
    if named and not (schema.unnamed and _are_foreign(names, wanted)):
        return positions_of(wanted, names)
    places = [position for position, name in enumerate(names) if name]
    if len(places) != len(wanted) and (width := schema.spelling.unnamed_columns):
        # The columns of the training table, with or without its targets.
        layout, targets = default_names(width), set(schema.target_names)
        for columns in layout, [name for name in layout if name not in targets]:
            if len(columns) == len(places):
                return [places[position] for position in positions_of(wanted, columns)]
    check_width(len(places), wanted, "feature")
    return places


def _are_foreign(names: Sequence[str], wanted: Sequence[str]) -> bool:
    # polars calls a frame's unnamed columns column_0 onward.
    return "column_0" in names[:1] or set(map(fold, names)).isdisjoint(map(fold, wanted))


def check_width(width: int, wanted: Sequence[str], role: str) -> None:
    if width != len(wanted):
        raise InputError(
            f"the data has {count(width, 'column')}, but the model expects "
            f"{count(len(wanted), role)}; give {show_some(wanted)}, in that order"
        )


def positions_among(names: Sequence[str], known: Sequence[str], role: str) -> list[int]:
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    places = {name: place for place, name in enumerate(known)}
    for name in names:
        if name not in places:
            hint = nearest_hint(str(name), known)
            raise InputError(f"the model has no {role} {show(name)}{hint}; give one of its names")
    if not names:
        raise InputError(f"no {role} is named; give at least one, or leave the list out")
    return [places[name] for name in names]
