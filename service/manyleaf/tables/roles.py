"""Sorts the columns of one training table by their use."""

from collections.abc import Sequence
from dataclasses import dataclass

from manyleaf.errors import InputError
from manyleaf.tables.features import NO_NAME
from manyleaf.tables.limits import check_feature_count, check_target_count
from manyleaf.tables.messages import error_at
from manyleaf.tables.names import check_names, positions_of
from manyleaf.tables.options import DataOptions, KindOption
from manyleaf.tables.row_facts import weighted_targets

# A time or group column can be a feature as well, or be ignored as one.
_SHARED = {
    (first, second)
    for first in ("features", "ignore")
    for second in ("time_column", "group_column")
}
_REASONS = {
    "ignore": "it is listed in ignore",
    "weight_column": "it holds the weights",
    "cell_weight_columns": "it holds a target's weights",
    "group_column": "it holds the groups",
}


@dataclass(frozen=True)
class Roles:
    """Column positions by use."""

    features: list[int]
    # With the names that the user gave them.
    targets: dict[int, str]
    times: int | None
    groups: int | None
    kinds: dict[int, KindOption]
    left_out: dict[int, str]
    # Every column that must be read, the weights too.
    used: list[int]


def assign_roles(
    names: Sequence[str], targets: Sequence[str], options: DataOptions, *, named: bool = True
) -> Roles:
    check_target_count(len(targets))
    return roles_among(names, targets, options, named=named)


def roles_among(
    names: Sequence[str], targets: Sequence[str], options: DataOptions, *, named: bool = True
) -> Roles:
    """The same for a table whose targets may lie elsewhere."""
    check_names(names)
    if options.time_column and options.group_column:
        raise InputError("validation can follow time_column or group_column; give only one")
    listed = {"targets": targets, "features": options.features or [], "ignore": options.ignore}
    for option in "weight_column", "time_column", "group_column":
        listed[option] = [name] if (name := getattr(options, option)) else []
    listed["cell_weight_columns"] = list(dict.fromkeys(options.cell_weight_columns.values()))
    if targets:
        weighted_targets(options, targets)
    found = {option: positions_of(wanted, names) for option, wanted in listed.items()}
    uses: dict[int, str] = {}
    for option, positions in found.items():
        for position in positions:
            if (other := uses.get(position)) and (other, option) not in _SHARED:
                where = f"twice in {option}" if other == option else f"in both {other} and {option}"
                raise error_at(None, names[position], f"it is listed {where}; list it once")
            uses.setdefault(position, option)
    # Columns without names are known by their order, so it must stay.
    features = found["features"] if named else sorted(found["features"])
    if options.features is None:
        free = (None, "time_column")
        features = [p for p, name in enumerate(names) if name and uses.get(p) in free]
    check_feature_count(len(features))
    kinds = dict(zip(positions_of(list(options.kinds), names), options.kinds.values(), strict=True))
    for position in kinds.keys() & found["targets"]:
        raise error_at(None, names[position], "kinds is for features; for a target, set task")
    kept = {*features, *found["targets"]}
    left_out = {
        position: _REASONS.get(uses.get(position, ""), "it is not in features") if name else NO_NAME
        for position, name in enumerate(names)
        if position not in kept
    }
    facts = "weight_column", "cell_weight_columns", "time_column", "group_column"
    return Roles(
        features=features,
        targets=dict(zip(found["targets"], targets, strict=True)),
        times=next(iter(found["time_column"]), None),
        groups=next(iter(found["group_column"]), None),
        kinds=kinds,
        left_out=left_out,
        used=sorted(kept.union(*(found[option] for option in facts))),
    )
