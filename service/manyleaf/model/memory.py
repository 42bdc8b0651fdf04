"""How much memory the Python side of a model holds."""

from collections.abc import Collection
from itertools import chain
from sys import getsizeof
from typing import Any

import numpy as np
from pydantic import BaseModel

from manyleaf.tables.schema import Schema

_SCALARS = frozenset({str, int, float, bool, type(None)})
# What the allocator rounds up, on average.
_SLACK = 8
# Measured. Reading rows builds these: a feature's names and reader; its Dictionary; and for each
# category an entry there, and another entry, with a new spelling, after the first unseen value.
_FEATURE_BYTES, _DICTIONARY_BYTES, _CATEGORY_BYTES = 100, 600, 160


def held_bytes(values: Collection[Any]) -> int:
    """The values and all that they contain. A string that is shared counts each time."""
    if _SCALARS.issuperset(map(type, values)):
        return sum(map(getsizeof, values)) + _SLACK * len(values)
    return sum(map(_size, values))


def _size(value: Any) -> int:
    size = getsizeof(value) + _SLACK
    if type(value) in _SCALARS:
        return size
    if isinstance(value, np.ndarray):
        return size + (0 if value.flags.owndata else value.nbytes)
    if isinstance(value, list | tuple):
        return size + held_bytes(value)
    if isinstance(value, dict):
        return size + held_bytes(value) + held_bytes(value.values())
    members = vars(value)
    if not isinstance(value, BaseModel):
        return size + getsizeof(members) + held_bytes(members.values())
    # Only the fields, so that the answer does not depend on what has been cached so far.
    fields = {name: members[name] for name in type(value).__pydantic_fields__}
    return (
        size + getsizeof(fields) + getsizeof(value.model_fields_set) + held_bytes(fields.values())
    )


def lookup_bytes(schema: Schema) -> int:
    """What the schema comes to cache once it has encoded rows."""
    lists = [feature.categories for feature in schema.features if feature.categories]
    return (
        _FEATURE_BYTES * len(schema.features)
        + _DICTIONARY_BYTES * len(lists)
        + _CATEGORY_BYTES * sum(map(len, lists))
        + sum(map(len, chain.from_iterable(lists)))
        + held_bytes(schema.outputs)
    )
