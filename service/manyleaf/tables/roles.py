"""Sorts the columns of one training table into features, targets and weights."""

from collections.abc import Sequence
from dataclasses import dataclass

from manyleaf.errors import InputError
from manyleaf.tables.examples import DataNotes, DataOptions, Examples
from manyleaf.tables.features import check_feature_count, learn_features
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema
from manyleaf.tables.table import Table, positions_of
from manyleaf.tables.targets import check_target_count, encode_targets, learn_schema
from manyleaf.tables.weights import encode_weights


@dataclass(frozen=True)
class Roles:
    """Column positions by use."""

    features: list[int]
    targets: list[int]
    weights: int | None


def assign_roles(names: Sequence[str], targets: Sequence[str], options: DataOptions) -> Roles:
    check_target_count(len(targets))
    listed = {
        "targets": targets,
        "features": options.features or [],
        "ignore": options.ignore,
        "weight_column": [] if options.weight_column is None else [options.weight_column],
    }
    uses: dict[str, str] = {}
    for option, wanted in listed.items():
        for name in wanted:
            if name in uses:
                where = f"twice in {option}" if uses[name] == option else None
                where = where or f"in both {uses[name]} and {option}"
                raise error_at(None, name, f"it is listed {where}; list it once")
            uses[name] = option
    found = {option: positions_of(wanted, names) for option, wanted in listed.items()}
    if options.features is None:
        found["features"] = [position for position, name in enumerate(names) if name not in uses]
    check_feature_count(len(found["features"]))
    return Roles(found["features"], found["targets"], next(iter(found["weight_column"]), None))


def check_has_rows(rows: int) -> None:
    if rows == 0:
        raise InputError("there are no rows to train on; give at least one")


def examples_from_table(
    table: Table, roles: Roles, options: DataOptions
) -> tuple[Schema, Examples]:
    check_has_rows(table.rows)
    features, matrix = learn_features(table, roles.features)
    targets = [table.read(position) for position in roles.targets]
    schema = learn_schema(features, targets, options.task)
    weights = None if roles.weights is None else encode_weights(table.read(roles.weights))
    used = {*roles.features, *roles.targets, roles.weights}
    left_out = {n: "not a feature" for i, n in enumerate(table.names) if i not in used}
    return schema, Examples(
        matrix, encode_targets(targets, schema), weights, notes=DataNotes(left_out=left_out)
    )
