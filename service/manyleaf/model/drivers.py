"""What moved each output of a row: Shapley values, or the effect of changing one feature."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats
from manyleaf.errors import InputError
from manyleaf.model.what_if import CELLS_AT_ONCE, settings_for, with_each
from manyleaf.tables.decoding import Cell, cell_of
from manyleaf.tables.names import positions_among
from manyleaf.tables.sparse import dense

if TYPE_CHECKING:
    from manyleaf.model.model import Model

Units = Literal["prediction", "log odds", "logit", "log"]

_UNITS: dict[str, Units] = {"logistic": "log odds", "softmax": "logit", "exp": "log"}
# Up to this many, taking the largest again and again is quicker than sorting.
_FEW_DRIVERS = 10


class Driver(TypedDict):
    feature: str
    value: Cell
    contribution: float


class Explained(TypedDict):
    """The base, the drivers' contributions and the others' add up to the raw score."""

    output: str
    prediction: float
    units: Units
    base: float
    drivers: list[Driver]
    others: float


class Change(TypedDict):
    feature: str
    value: Cell
    set_to: Cell
    change: float


class WhatIf(TypedDict):
    """How the prediction would change if one feature alone were different."""

    output: str
    prediction: float
    drivers: list[Change]


class Question(NamedTuple):
    top: int = 3
    outputs: Sequence[str] | None = None
    is_what_if: bool = False
    # The features to set: to these values, or to their typical ones. None is all of them.
    values: Mapping[str, Any] | Sequence[str] | None = None


class Found(NamedTuple):
    """The drivers of consecutive rows."""

    rows: Floats
    # (rows, outputs), by the name of the field.
    by_output: dict[str, Floats]
    # Both (rows, outputs, top).
    features: NDArray[np.intp]
    amounts: Floats


class Explainer:
    def __init__(self, model: Model, question: Question, n_jobs: int | None = None) -> None:
        top, names, schema = question.top, question.outputs, model.schema
        if not hasattr(top, "__index__") or top < 1:
            raise InputError(f"top is {top!r:.40}; give a number of drivers, 1 or more")
        self._model, self._top, self._n_jobs = model, top, n_jobs
        self._chosen = positions_among(
            schema.outputs if names is None else names, schema.outputs, "output"
        )
        self.outputs = [schema.outputs[at] for at in self._chosen]
        links = [kind for kind, size in model.output_map.links for _ in range(size)]
        self.units = [_UNITS.get(links[at], "prediction") for at in self._chosen]
        self.settings = settings_for(model, question.values) if question.is_what_if else None
        varied, outputs = len(self.settings or schema.features), len(schema.outputs)
        self.drivers_for_a_row = min(top, varied) * len(self.outputs)
        self.cells_for_a_row = varied * max(outputs, len(schema.features) * question.is_what_if)

    def find(self, matrix: Any) -> Iterator[Found]:
        """In blocks of bounded memory; no rows are one block."""
        step = min(max(CELLS_AT_ONCE // self.cells_for_a_row, 1), 4096)
        for start in range(0, max(matrix.shape[0], 1), step):
            rows = dense(matrix[start : start + step])
            answers = self._model.predict_encoded(rows, self._n_jobs)[:, self._chosen]
            yield (self._changes if self.settings else self._contributions)(rows, answers)

    def nested(self, matrix: Any) -> Iterator[list[Any]]:
        """For each row, an Explained or a WhatIf for each output."""
        features, settings = self._model.schema.features, self.settings
        set_to = {at: cell_of(features[at], value) for at, value in (settings or {}).items()}

        def driver(row: list[float], at: int, amount: float) -> Driver | Change:
            name, value = features[at].name, cell_of(features[at], row[at])
            if settings:
                return {"feature": name, "value": value, "set_to": set_to[at], "change": amount}
            return {"feature": name, "value": value, "contribution": amount}

        heads = [
            {"output": name} | ({} if settings else {"units": units})
            for name, units in zip(self.outputs, self.units, strict=True)
        ]
        for found in self.find(matrix):
            arrays = found.rows, found.features, found.amounts, *found.by_output.values()
            for row, *by_output in zip(*(own.tolist() for own in arrays), strict=True):
                yield [
                    {
                        **head,
                        **dict(zip(found.by_output, numbers, strict=True)),
                        "drivers": list(map(partial(driver, row), places, amounts, strict=True)),
                    }
                    for head, places, amounts, *numbers in zip(heads, *by_output, strict=True)
                ]

    def _contributions(self, rows: Floats, answers: Floats) -> Found:
        values = self._model.forest.shap_values(rows, self._n_jobs)
        values = _sorted_as_answers(self._model, values)[..., self._chosen]
        places, largest = _largest(values[:, :-1], self._top)
        others = values[:, :-1].sum(axis=1) - largest.sum(axis=2)
        by_output = {"prediction": answers, "base": values[:, -1], "others": others}
        return Found(rows, by_output, places, largest)

    def _changes(self, rows: Floats, answers: Floats) -> Found:
        varied, values = map(np.array, zip(*(self.settings or {}).items(), strict=True))
        changed = with_each(self._model, rows, varied, values, self._n_jobs)
        changes = np.concatenate([own[..., self._chosen] for own in changed], 1) - answers[:, None]
        places, largest = _largest(changes, self._top)
        return Found(rows, {"prediction": answers}, varied[places], largest)


def _sorted_as_answers(model: Model, values: Floats) -> Floats:
    """Where quantiles cross, an answer is another output's raw score."""
    start = 0
    for kind, size in model.output_map.links:
        own, start = values[..., start : start + size], start + size
        if kind == "sort":
            own[:] = np.take_along_axis(own, own.sum(axis=1, keepdims=True).argsort(), 2)
    return values


def _largest(values: Floats, top: int) -> tuple[NDArray[np.intp], Floats]:
    """From (rows, features, outputs), the places and values of (rows, outputs, top)."""
    values = values.transpose(0, 2, 1)
    sizes = np.abs(values, order="C")
    if top > _FEW_DRIVERS:
        places = np.argsort(-sizes, kind="stable")[..., :top]
    else:
        places = np.empty((*sizes.shape[:2], min(top, sizes.shape[2])), np.intp)
        for rank in range(places.shape[2]):
            places[..., rank] = sizes.argmax(axis=2)
            np.put_along_axis(sizes, places[..., rank, None], -1, 2)
    return places, np.take_along_axis(values, places, 2)
