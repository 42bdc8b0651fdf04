"""Setting one feature at a time: the values to set, and the answers that follow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.core.histograms import NO_EDGE
from manyleaf.errors import InputError
from manyleaf.tables.decoding import Cell, cell_of
from manyleaf.tables.messages import PlacedError, nearest_hint, show
from manyleaf.tables.names import positions_among
from manyleaf.tables.rows import matrix_from_rows

if TYPE_CHECKING:
    from manyleaf.model.model import Model


CELLS_AT_ONCE = 1 << 21


def with_each(
    model: Model, rows: Floats, features: NDArray[np.intp], values: Floats, n_jobs: int | None
) -> Iterator[Floats]:
    """The answers with each feature in turn at its value: (rows, some of those, outputs)."""
    outputs = len(model.schema.outputs)
    step = max(CELLS_AT_ONCE // (max(len(rows), 1) * max(rows.shape[1], outputs)), 1)
    for block in (slice(start, start + step) for start in range(0, len(values), step)):
        variants = rows[:, None].repeat(count := len(values[block]), axis=1)
        variants[:, range(count), features[block]] = values[block]
        answers = model.predict_encoded(variants.reshape(-1, rows.shape[1]), n_jobs)
        yield answers.reshape(len(rows), count, outputs)


def settings_for(
    model: Model, values: Mapping[str, Any] | Sequence[str] | None
) -> dict[int, float]:
    """By feature, the encoded value that it is set to: the one given, or else its typical one."""
    schema = model.schema
    names = schema.feature_names if values is None else values
    varied = positions_among(
        list(names) if isinstance(names, Mapping) else names, schema.feature_names, "feature"
    )
    if isinstance(values, Mapping):
        row = {name: _plain(values.get(name)) for name in schema.feature_names}
        unseen: dict[str, int] = {}
        try:
            encoded = matrix_from_rows([row], schema, None, unseen)[0, varied]
        except PlacedError as error:
            raise InputError(f"the value for {show(error.column)}: {error.problem}") from None
        for name in unseen:
            hint = nearest_hint(str(row[name]), schema.features[list(row).index(name)].categories)
            raise InputError(
                f"training never saw {show(row[name])} in {show(name)}{hint}; "
                "give one of its categories, or null for a missing value"
            )
        return dict(zip(varied, encoded.tolist(), strict=True))
    if model.profile is None:
        raise InputError("this model does not know its features' typical values; give the values")
    return dict(zip(varied, _typical(model)[varied].tolist(), strict=True))


def typical_cells(model: Model) -> dict[str, Cell]:
    pairs = zip(model.schema.features, _typical(model).tolist(), strict=True)
    return {feature.name: cell_of(feature, value) for feature, value in pairs}


def _typical(model: Model) -> Floats:
    stored = (
        model.profile.typical if model.profile else np.full(len(model.schema.features), NO_EDGE)
    )
    return np.where(stored == NO_EDGE, np.nan, stored)


def _plain(value: Any) -> Any:
    """A Python caller's value, as JSON would have it."""
    if isinstance(value, np.datetime64):
        return str(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value
