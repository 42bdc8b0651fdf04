"""How far some rows, and the answers to them, are from the training rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field

from manyleaf.core.arrays import Floats, Selection
from manyleaf.core.histograms import BINS, NO_EDGE, Binner
from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.tables.decoding import text_of
from manyleaf.tables.schema import Feature

FEWEST_ROWS = 200
ALARM_PSI = 0.2
# Between samples of n and m rows from one source, PSI is chi-squared times 1/n + 1/m. With the
# most bins, that exceeds this once in 60,000 times.
_BY_CHANCE = 40


class Bin(BaseModel):
    label: str
    training: float
    live: float


class Shift(BaseModel):
    name: str
    psi: float | None = Field(description="The population stability index; null with too few rows.")
    drifted: bool
    bins: list[Bin] = Field(description="Each has its share of the rows.")


class FeatureShift(Shift):
    moves_on: bool = Field(description="A date or a time. Only its missing values are judged.")
    training_missing: float
    missing: float
    unseen: float = Field(description="The share of rows with a category that training never saw.")


class Drift(BaseModel):
    status: Literal["too few rows", "stable", "drifted"]
    rows: int
    rows_needed: int = FEWEST_ROWS
    features: list[FeatureShift] = Field(description="The most shifted first.")
    outputs: list[Shift]


class Counts:
    """Histograms of some rows, in one flat array so that those of several places add up."""

    def __init__(self, model: Model, cells: ArrayLike | None = None) -> None:
        features, outputs = len(model.schema.features), len(model.schema.outputs)
        binned = (features + outputs) * (BINS + 1)
        self.cells = np.zeros(binned + features + 3) if cells is None else np.array(cells)
        self.bins = self.cells[:binned].reshape(-1, BINS + 1)
        self.unseen = self.cells[binned:-3]
        # All the rows, and the sums of the counted ones' weights and squared weights.
        self.totals = self.cells[-3:]


class Comparer:
    """Counts rows in a model's own bins, and compares the counts with training's."""

    def __init__(self, model: Model) -> None:
        if (profile := model.profile) is None:
            raise InputError("this model has no training distribution, as it was not trained here")
        schema, self._model = model.schema, model
        self._stored = [own for own in (profile.features, profile.outputs) if own is not None]
        kinds = np.array(schema.feature_kinds)
        categories = kinds == "category", np.zeros(len(schema.outputs), bool)
        self._binners = [Binner(a.edges, b) for a, b in zip(self._stored, categories, strict=False)]
        self._places = {f.name: place for place, f in enumerate(schema.features) if f.categories}
        self._moves_on = np.isin(kinds, ("date", "time"))
        self._moves_on |= [name == model.report.data.time_column for name in schema.feature_names]

    def count(
        self, matrix: Any, answers: Floats, rows: Selection, weight: float, counts: Counts
    ) -> None:
        """Each of `rows` stands for `weight` rows."""
        parts = counts.bins[: matrix.shape[1]], counts.bins[matrix.shape[1] :]
        # Intervals' ends follow the answers.
        answers = answers[:, : len(parts[1])]
        for binner, cells, bins in zip(self._binners, (matrix, answers), parts, strict=False):
            binner.count(cells, rows, weight, bins)
        total = weight * len(answers if rows is None else rows)
        counts.totals[1] += total
        counts.totals[2] += total * weight

    def count_unseen(self, cells: Mapping[str, int], counts: Counts) -> None:
        for name, found in cells.items():
            if name in self._places:
                counts.unseen[self._places[name]] += found

    def scores(self, counts: Counts) -> tuple[Floats, NDArray[np.bool_]] | None:
        """The PSI of the features and then the outputs, and whether each has drifted."""
        _, weight, squares = counts.totals
        # Unequal weights say as much as fewer rows would.
        if not weight or (worth := weight**2 / squares) < FEWEST_ROWS - 0.5:
            return None
        training, features = self._training(), len(self._moves_on)
        live = self._live(counts) * (worth / weight)
        for own in (training, live):
            timed = own[:features][self._moves_on]
            timed[:, 0], timed[:, 1:BINS] = timed[:, :BINS].sum(axis=1), 0
            own[:features][self._moves_on] = timed
        size = np.maximum(training.sum(axis=1), 1)
        # Half a row in each bin that either has, so that an empty one is not infinitely far off.
        extra = 0.5 * (training + live > 0)
        before, after = ((a + extra) / (a + extra).sum(axis=1)[:, None] for a in (training, live))
        ratios = np.divide(after, before, out=np.ones_like(after), where=extra > 0)
        psi = ((after - before) * np.log(ratios)).sum(axis=1)
        drifted = psi > np.maximum(ALARM_PSI, _BY_CHANCE * (1 / worth + 1 / size))
        # The stored answers are those of an earlier fit, or to the rows that were fitted, so the
        # answers alone may differ where nothing has changed.
        drifted[features:] &= drifted[:features].any()
        return psi, drifted

    def missing(self, counts: Counts) -> tuple[Floats, Floats]:
        """Each feature's shares of missing values and of unseen categories."""
        rows, weight, _ = np.maximum(counts.totals, 1e-9)
        unseen = counts.unseen / rows
        # The matrix has both as NaN.
        return (counts.bins[: len(unseen), BINS] / weight - unseen).clip(0), unseen

    def report(self, counts: Counts, top: int | None = None) -> Drift:
        schema, edges = self._model.schema, np.vstack([own.edges for own in self._stored])
        scores, (missing, unseen) = self.scores(counts), self.missing(counts)
        psi, drifted = scores or (np.zeros(len(edges)), np.zeros(len(edges), bool))
        training, live = (
            own / np.maximum(own.sum(axis=1, keepdims=True), 1e-9)
            for own in (self._training(), self._live(counts))
        )

        def shift(at: int, feature: Feature) -> dict[str, Any]:
            shares = zip(_labels(feature, edges[at]), training[at], live[at], strict=True)
            return {
                "name": feature.name,
                "psi": psi[at] if scores else None,
                "drifted": drifted[at],
                "bins": [Bin(label=n, training=a, live=b) for n, a, b in shares if a or b],
            }

        count, order = len(schema.features), np.lexsort((-psi, ~drifted))
        return Drift(
            status="too few rows" if not scores else "drifted" if drifted.any() else "stable",
            rows=round(counts.totals[0]),
            features=[
                FeatureShift(
                    **shift(at, schema.features[at]),
                    moves_on=self._moves_on[at],
                    training_missing=training[at, BINS],
                    missing=missing[at],
                    unseen=unseen[at],
                )
                for at in order[order < count][:top]
            ],
            outputs=[
                Shift(**shift(at, Feature(name=schema.outputs[at - count])))
                for at in order[order >= count][:top]
            ],
        )

    def _live(self, counts: Counts) -> Floats:
        """A long tail of categories always brings new ones, so those join the other rare ones."""
        bins = counts.bins[: sum(len(own.edges) for own in self._stored)].copy()
        features = bins[: len(counts.unseen)]
        unseen = np.minimum(self.missing(counts)[1] * counts.totals[1], features[:, BINS])
        features[:, BINS - 1] += unseen
        features[:, BINS] -= unseen
        return bins

    def _training(self) -> Floats:
        return np.vstack([own.counts for own in self._stored]).astype(np.float64)


def _labels(feature: Feature, edges: Floats) -> list[str]:
    used = edges[edges != NO_EDGE].tolist()
    if feature.kind == "category":
        names = [text_of(feature, code) for code in edges.tolist()]
        return [*names, "(other or unseen)", "(missing)"]
    for digits in range(3, 18):
        if len(set(ends := [text_of(feature, edge, digits) for edge in used])) == len(used):
            break
    names = [f"{low} to {high}" for low, high in pairwise(ends)]
    names = [f"up to {ends[0]}", *names, f"over {ends[-1]}"] if ends else ["present"]
    if feature.kind == "boolean" and used == [0.5]:
        names = ["false", "true"]
    return [*names, *["Infinity"] * (BINS - len(names)), "(missing)"]
