"""Inputs that an imported model's own library would read differently from a model trained here.

Two more differences are in the cells: see `Feature.exact` and `Conventions.booleans_are_numbers`.
"""

import sys
from typing import Any

from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema


def with_library_labels(data: Any, schema: Schema) -> Any:
    """A pandas frame whose labels are not text, as the library of an imported model saw it."""
    pd = sys.modules.get("pandas")
    if not (schema.spelling.imported and pd and isinstance(data, pd.DataFrame)):
        return data
    if all(type(own) is str for own in data):
        return data
    if schema.unnamed:
        return data.set_axis(range(data.shape[1]), axis=1)
    names = [" ".join(map(str, own)) if type(own) is tuple else str(own) for own in data]
    return data.set_axis(names, axis=1) if set(names) & set(schema.feature_names) else data


def check_not_codes(schema: Schema) -> None:
    """For rows of nothing but numbers, with no names."""
    if schema.spelling.coded and "category" in schema.feature_kinds:
        name = schema.feature_names[schema.feature_kinds.index("category")]
        problem = "the model's library would read these numbers as its own codes for categories"
        raise error_at(None, name, f"{problem}; give the categories themselves, in named columns")
