"""Whether the callers of one version can be served by another."""

from collections.abc import Sequence

from manyleaf.tables.messages import show, show_some
from manyleaf.tables.schema import Schema


def interface_change(old: Schema, new: Schema) -> str | None:
    """The first difference in the inputs' or outputs' names, order or kinds."""
    if change := _name_change("input", old.feature_names, new.feature_names):
        return change
    for name, was, now in zip(old.feature_names, old.feature_kinds, new.feature_kinds, strict=True):
        if was != now:
            return f"makes the input {show(name)} a {now}, not a {was}"
    if old.task != new.task:
        return f"makes the task {new.task}, not {old.task}"
    if change := _name_change("output", old.outputs, new.outputs):
        return change
    # A label's output is named after its column, whatever its two classes are.
    for before, after in zip(old.targets, new.targets, strict=False):
        if repr(before.classes) != repr(after.classes):
            return f"changes the classes of {show(before.name)}"
    return None


def _name_change(role: str, old: Sequence[str], new: Sequence[str]) -> str | None:
    changes = [
        f"{verb} the {role}{'s' * (len(names) > 1)} {show_some(sorted(names))}"
        for verb, names in (("drops", {*old} - {*new}), ("adds", {*new} - {*old}))
        if names
    ]
    return " and ".join(changes) or (f"changes the order of the {role}s" if old != new else None)
