"""Inputs that an imported model's own library would read differently from a model trained here.

More differences are in the cells: see `Feature.exact`, `Conventions.booleans_are_numbers` and
`Conventions.as_compared`.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.dictionary import MISSING, UNSEEN
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Feature, Schema, Spelling
from manyleaf.tables.sparse import canonical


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


def check_category_columns(data: Any, positions: Sequence[int], schema: Schema) -> None:
    """XGBoost and LightGBM read a pandas category column's codes, even for a numeric feature."""
    pd = sys.modules.get("pandas")
    if not (_reads_codes(schema) and pd and isinstance(data, pd.DataFrame)):
        return
    dtypes = data.dtypes.tolist()
    for feature, position in zip(schema.features, positions, strict=True):
        categories = getattr(dtypes[position], "categories", None)
        if categories is None or feature.kind == "category":
            continue
        if categories.tolist() != list(range(len(categories))):
            raise error_at(
                None,
                feature.name,
                "the model has a number here, and its library would read this category column's "
                "codes; give numbers, or if LightGBM was trained on it as a category column, "
                "import the model with category_columns",
            )


def check_not_codes(schema: Schema, cells_at: Callable[[int], Iterable[Any]]) -> None:
    """For rows of nothing but numbers, with no names. `cells_at` gives a feature's cells."""
    if not (schema.spelling.coded or _reads_codes(schema)):
        return
    for position, feature in enumerate(schema.features):
        if feature.kind == "category" and any(
            _is_read_otherwise(cell, feature, schema.spelling) for cell in cells_at(position)
        ):
            problem = "the model's library would read these numbers as its own codes for categories"
            remedy = "give the categories themselves, in named columns"
            raise error_at(None, feature.name, f"{problem}; {remedy}")


def _is_read_otherwise(code: Any, feature: Feature, spelling: Spelling) -> bool:
    position = feature.dictionary[code]
    if spelling.coded:
        return position is not MISSING
    # The categories are their own codes. Only to LightGBM is another whole code a missing one.
    return position is UNSEEN and ("XGBoost" in spelling.libraries or code % 1 != 0)


def _reads_codes(schema: Schema) -> bool:
    return "XGBoost" in schema.spelling.libraries or "LightGBM" in schema.spelling.libraries


def as_library_array(array: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """LightGBM rounds an array of integers to float32, in training too."""
    libraries = schema.spelling.libraries
    if "LightGBM" not in libraries or array.dtype.kind not in "iu":
        return array
    rounded = array.astype(np.float32)
    if "scikit-learn" in libraries and (rounded != array).any():
        raise InputError(
            "LightGBM rounds an array of integers over 16,777,216 and scikit-learn may not, and "
            "the model is of both; give the array as float32 or float64"
        )
    return rounded


def as_library_sparse(matrix: Any, schema: Schema) -> Any:
    """To XGBoost, a sparse matrix's absent cells are missing."""
    libraries = schema.spelling.libraries
    if "XGBoost" not in libraries:
        return matrix
    if len(libraries) > 1:
        raise InputError(
            "a sparse matrix's absent cells are missing to XGBoost but zero to the model's other "
            "library; give a dense array, or import the models one by one"
        )
    from manyleaf.tables.gapped import GappedMatrix

    return GappedMatrix(canonical(matrix))
