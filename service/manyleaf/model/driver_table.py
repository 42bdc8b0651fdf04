"""Drivers as a long table, with a line for each row, output and driver."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from manyleaf.model.drivers import Explainer, Found, Question
from manyleaf.model.model import Model
from manyleaf.tables.decoding import cell_of
from manyleaf.tables.examples import Batch
from manyleaf.tables.messages import error_at
from manyleaf.tables.schema import Schema, label_text


def driver_frames(
    model: Model, batches: Iterable[Batch], question: Question
) -> Iterator[pl.DataFrame]:
    explainer, done = Explainer(model, question), 0
    for batch in batches:
        first = done
        for found in explainer.find(batch.matrix):
            frame = _frame(model.schema, explainer, found, done)
            if batch.kept is not None:
                for name in {*frame.columns}.intersection(batch.kept.columns):
                    raise error_at(None, name, "the answer has a column of this name; rename it")
                frame = batch.kept[frame["row"] - 1 - first].hstack(frame)
            yield frame
            done += len(found.rows)


def _frame(schema: Schema, explainer: Explainer, found: Found, earlier: int) -> pl.DataFrame:
    row, output, rank = np.indices(found.features.shape).reshape(3, -1)
    feature = found.features.ravel()
    columns: dict[str, Any] = {
        "row": row + earlier + 1,
        "output": pl.Series(explainer.outputs).gather(output),
        **{name: own[row, output] for name, own in found.by_output.items() if name != "others"},
        "rank": rank + 1,
        "feature": pl.Series(schema.feature_names).gather(feature),
        "value": _texts(schema, feature, found.rows[row, feature]),
    }
    if settings := explainer.settings:
        values = np.zeros(len(schema.features))
        values[list(settings)] = list(settings.values())
        columns["set_to"] = _texts(schema, feature, values[feature])
    return pl.DataFrame(columns | {"change" if settings else "contribution": found.amounts.ravel()})


def _texts(schema: Schema, features: NDArray[np.intp], values: NDArray[np.float64]) -> pl.Series:
    texts = pl.Series(values, nan_to_null=True).cast(pl.String)
    for at in np.unique(features):
        if (feature := schema.features[at]).kind != "number":
            own = np.flatnonzero((features == at) & (values == values))
            distinct, places = np.unique(values[own], return_inverse=True)
            cells = (cell_of(feature, value) for value in distinct.tolist())
            spelt = [None if cell is None else label_text(cell) for cell in cells]
            texts.scatter(own, pl.Series(spelt, dtype=pl.String).gather(places))
    return texts
