"""What a recipe means for each target: its loss, outputs, weight, group and directions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.columns import Columns
from manyleaf.core.forest import LinkKind, OutputMap
from manyleaf.errors import InputError
from manyleaf.tables.limits import MAX_OUTPUTS
from manyleaf.tables.messages import count, nearest_hint, show
from manyleaf.tables.schema import Schema, first_repeated
from manyleaf.training.presets import Recipe

type Positions = NDArray[np.intp]

TASK_REMEDY = "set task to multiclass if the targets are classes"

_LINKS: dict[str, LinkKind] = {
    "log_loss": "logistic",
    "poisson": "exp",
    "gamma": "exp",
    "tweedie": "exp",
    "cox": "exp",
    "quantile": "sort",
}


@dataclass(frozen=True)
class Plan:
    # As the table gave it, with an output for each target or class.
    schema: Schema
    recipe: Recipe

    @cached_property
    def losses(self) -> list[str]:
        """By target. A function's are those that it stands in for."""
        schema, loss = self.schema, self.recipe.loss
        usual = "squared_error" if schema.task == "regression" else "log_loss"
        if isinstance(loss, dict):
            losses = by_name("loss", loss, schema.target_names, "target", usual)
        else:
            losses = [loss if isinstance(loss, str) else usual] * len(schema.targets)
        # Among numbers, a target of 0 and 1 can be given the log loss, but only by name.
        may_mix = schema.task == "regression" and (isinstance(loss, dict) or loss != "log_loss")
        if not may_mix and (odd := next((name for name in losses if name != usual), None)):
            remedy = f"use {usual}, or {TASK_REMEDY}" if odd == "log_loss" else f"use {usual}"
            raise InputError(f"loss {odd} does not suit a {schema.task} task; {remedy}")
        if len(set(losses)) > 1 and (joint := {"lambdarank", "cox"}.intersection(losses)):
            raise InputError(f"loss {min(joint)} cannot share a model with another loss")
        if losses[0] == "cox" and len(losses) != 2:
            raise InputError(
                "loss cox needs two targets: the duration, then 1 if the event was seen"
            )
        return losses

    @cached_property
    def _names(self) -> list[list[str]]:
        """Each target's outputs."""
        schema, levels = self.schema, self.recipe.quantiles or []
        if schema.task == "multiclass":
            outputs = iter(schema.outputs)
            return [[next(outputs) for _ in target.classes] for target in schema.targets]
        if self.losses[0] == "cox":
            return [["hazard_ratio"], []]
        return [
            [f"{name}_q{level!r}" for level in levels] if loss == "quantile" else [name]
            for name, loss in zip(schema.target_names, self.losses, strict=True)
        ]

    @cached_property
    def model_schema(self) -> Schema:
        names = tuple(name for own in self._names for name in own)
        if names == self.schema.outputs:
            return self.schema
        if len(names) > MAX_OUTPUTS or first_repeated(names):
            raise InputError(
                f"quantiles gives {len(names):,} outputs, which must have distinct names and "
                f"number at most {MAX_OUTPUTS:,}"
            )
        return self.schema.with_outputs(names)

    @cached_property
    def output_targets(self) -> Positions:
        """The target that each output belongs to."""
        return np.arange(len(self._names)).repeat(list(map(len, self._names)))

    def outputs_of(self, targets: Positions) -> NDArray[np.int32]:
        starts = self.output_targets.searchsorted([targets, targets + 1])
        return np.concatenate([np.arange(*span, dtype=np.int32) for span in starts.T])

    def output_map(self, offset: NDArray[np.float64]) -> OutputMap:
        if self.recipe.method != "forest":
            return OutputMap(offset, tuple(self._links()))
        # A forest averages the labels themselves, which rounding can take just outside 0 to 1.
        bounds = None if self.schema.task == "regression" else np.outer([0.0, 1], offset * 0 + 1)
        return OutputMap(offset, (("identity", len(offset)),), bounds)

    def _links(self) -> Iterator[tuple[LinkKind, int]]:
        sizes = list(map(len, self._names))
        has_softmax = self.schema.task == "multiclass" and sizes != [2]
        kinds = ["softmax" if has_softmax else _LINKS.get(loss, "identity") for loss in self.losses]
        for kind, run in groupby(zip(kinds, sizes, strict=True), lambda link: link[0]):
            counts = [size for _, size in run]
            spans_target = kind in ("softmax", "sort")
            yield from ((kind, size) for size in (counts if spans_target else [sum(counts)]))

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """By target."""
        given, names = self.recipe.output_weights, self.schema.target_names
        weights = np.array(by_name("output_weights", given or {}, names, "target", 1.0))
        if not weights.any() or (given and self.losses[0] == "cox"):
            raise InputError("output_weights needs an output to weigh, with a weight above zero")
        return weights

    @cached_property
    def groups(self) -> list[Positions]:
        """The targets that share each run of trees. Those that no group lists share the last."""
        given, names = self.recipe.output_groups, self.schema.target_names
        everything = np.arange(len(names))
        # Each AdaBoost has its own weights for the rows.
        if given == "shared" and self.recipe.method != "adaboost":
            return [everything]
        if self.losses[0] == "cox" or (
            self.recipe.method == "adaboost" and isinstance(given, list)
        ):
            raise InputError("output_groups does not apply to loss cox or method adaboost")
        if isinstance(given, str):
            is_one_softmax = len(names) == 1 and len(self.schema.targets[0].classes) > 2
            if given == "per_output" and is_one_softmax:
                raise InputError(
                    "output_groups parts targets, and one target's classes share their trees"
                )
            return list(everything[:, None])
        listed = [name for group in given for name in group]
        if (name := first_repeated(listed)) is not None:
            raise InputError(f"output_groups lists {show(name)} twice; list it once")
        numbers = {name: number for number, group in enumerate(given) for name in group}
        chosen = np.array(by_name("output_groups", numbers, names, "target", len(given)))
        return [everything[chosen == number] for number in np.unique(chosen)]

    def directions(self, columns: Columns) -> NDArray[np.int8] | None:
        """(columns, targets), or None without constraints."""
        given, schema = self.recipe.monotone_constraints, self.schema
        option, names = "monotone_constraints", schema.target_names
        by_feature = by_name(option, given or {}, schema.feature_names, "feature", 0)
        if not any(by_feature):
            return None
        if self.losses[0] == "cox" and not all(isinstance(own, int) for own in by_feature):
            raise InputError(
                f"{option} under loss cox is of the hazard; give each feature -1, 0 or 1"
            )
        directions = np.zeros((len(by_feature), len(names)), np.int8)
        for row, feature, own in zip(directions, schema.features, by_feature, strict=True):
            row[:] = own if isinstance(own, int) else by_name(option, own, names, "target", 0)
            if row.any() and feature.kind in ("category", "date"):
                raise InputError(
                    f"{option} needs numbers, and {show(feature.name)} is a {feature.kind}"
                )
        if schema.task == "multiclass" and len(schema.outputs) > 2:
            raise InputError(f"{option} cannot order the probabilities of three or more classes")
        return np.asarray(directions[columns.arrays["column_input"]])


def by_name[Value](
    option: str,
    given: Sequence[Value] | Mapping[str, Value],
    names: Sequence[str],
    role: str,
    default: Value,
) -> list[Any]:
    """A value for each name, from a list in their order or from a mapping of some."""
    if not isinstance(given, Mapping):
        if len(given) != len(names):
            raise InputError(
                f"{option} has {count(len(given), 'value')} for {count(len(names), role)}; "
                "give one for each, or give them by name"
            )
        return list(given)
    for name in given.keys() - set(names):
        hint = nearest_hint(name, names)
        raise InputError(f"{option} names {show(name)}, which is not a {role}{hint}")
    return [given.get(name, default) for name in names]
