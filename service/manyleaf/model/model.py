"""A trained model."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.core.columns import Columns
from manyleaf.core.forest import Forest, OutputMap, Part
from manyleaf.core.leaves import quickest
from manyleaf.errors import InputError, ModelFileError
from manyleaf.model import drivers, file
from manyleaf.model.intervals import Intervals
from manyleaf.model.memory import held_bytes, lookup_bytes
from manyleaf.model.parts import cut_by_round, pruned, round_count
from manyleaf.model.profile import Profile
from manyleaf.model.report import Curves, Report
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.output.destination import replacing
from manyleaf.tables.schema import Schema


class Model:
    """Immutable, so any number of threads may predict with one at once."""

    def __init__(
        self,
        schema: Schema,
        columns: Columns,
        parts: Sequence[Part],
        output_map: OutputMap,
        report: Report,
        curves: Curves,
        margins: NDArray[np.float64] | None = None,
        profile: Profile | None = None,
    ) -> None:
        self.schema = schema
        self.columns = columns
        self.parts = tuple(replace(part, leaves=quickest(part.leaves)) for part in parts)
        self.output_map = output_map
        self.report = report
        self.curves = curves
        self.margins = margins
        self.profile = profile
        self.n_trees = sum(len(part.trees) for part in parts)
        self.forest = Forest(self.parts, columns, output_map, len(schema.features))

    def predict(self, X: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        """(rows, outputs), in the order of `schema.outputs`; probabilities for a classifier."""
        return self.forest.predict(feature_matrix(X, self.schema), n_jobs)

    def predict_encoded(self, matrix: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        """The same for a matrix that the schema has already encoded."""
        return self.forest.predict(matrix, n_jobs)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, n_jobs: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lower and upper ends, which hold about that share of each target's values."""
        found = self.intervals(coverage).predict_encoded(feature_matrix(X, self.schema), n_jobs)
        _, lower, upper = np.hsplit(found, 3)
        return lower, upper

    def intervals(self, coverage: float) -> Intervals:
        return Intervals(self.predict_encoded, self.schema, self.output_map, self.margins, coverage)

    def raw_scores(self, matrix: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        """The scores of an encoded matrix before the links, such as log odds."""
        return self._raw(self.parts, self.output_map, matrix, n_jobs)

    def shap_values(self, X: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        """(rows, features + 1, outputs), with the base value last. They sum to the raw scores."""
        return self.forest.shap_values(feature_matrix(X, self.schema), n_jobs)

    def explain(
        self, X: Any, top: int = 3, outputs: Sequence[str] | None = None, n_jobs: int | None = None
    ) -> list[list[drivers.Explained]]:
        """For each row and output, the features with the largest Shapley values."""
        explainer = drivers.Explainer(self, drivers.Question(top, outputs), n_jobs)
        return list(explainer.nested(feature_matrix(X, self.schema)))

    def what_if(
        self,
        X: Any,
        values: Mapping[str, Any] | Sequence[str] | None = None,
        top: int = 3,
        outputs: Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> list[list[drivers.WhatIf]]:
        """For each row and output, the largest changes from setting one feature at a time: to its
        value in `values`, or, for a list of names or by default, to its typical value."""
        explainer = drivers.Explainer(self, drivers.Question(top, outputs, True, values), n_jobs)
        return list(explainer.nested(feature_matrix(X, self.schema)))

    def staged_predict(self, X: Any, n_jobs: int | None = None) -> Iterator[NDArray[np.float64]]:
        """The predictions after each round, for about the cost of walking each tree once."""
        matrix, map_ = feature_matrix(X, self.schema), self.output_map
        rounds = cut_by_round(self.parts, self.columns, [0, *range(self.n_rounds + 1)])
        start = self._raw(next(rounds), map_, matrix, n_jobs)
        total, nothing = np.zeros_like(start), OutputMap(np.zeros_like(map_.offset), map_.links)
        for number, parts in enumerate(rounds, 1):
            total += self._raw(parts, nothing, matrix, n_jobs)
            yield map_.answers(start + total / (number if parts[0].averages else 1))

    def first_rounds(self, rounds: int) -> Model:
        """The model as it was after that many rounds."""
        if not hasattr(rounds, "__index__") or not 0 <= rounds <= self.n_rounds:
            raise InputError(f"rounds is {rounds!r}; give 0 to {self.n_rounds:,}")
        return self._with(next(cut_by_round(self.parts, self.columns, [0, rounds])))

    def pruned(self, error: float) -> Model:
        """The model without the outputs that a tree barely moves. No raw score changes by more
        than `error`: in the target's standard deviations, or in log odds or log means."""
        if not isinstance(error, int | float | np.number) or not 0 <= error < np.inf:
            raise InputError(f"error is {error!r}; give a number, zero or more")
        if self.parts[0].averages and self.schema.task == "multiclass":
            raise InputError(
                "a forest of classes cannot be pruned: its shares would not add up to 1"
            )
        return self._with(pruned(self.parts, error))

    def changed(self, **contents: Any) -> Model:
        """The trees are compiled again only if they or the bounds are new."""
        bounds = contents.get("output_map", self.output_map).bounds
        if "parts" in contents or bounds is not self.output_map.bounds:
            return Model(*self._contents()._replace(**contents))
        model = Model.__new__(Model)
        vars(model).update(vars(self), **contents | {"output_map": self.output_map})
        vars(model).pop("nbytes", None)
        return model

    def _with(self, parts: Sequence[Part]) -> Model:
        # The held-out scores were those of other trees.
        kept = {name: getattr(self.report, name) for name in ("params", "rows", "metric", "data")}
        report = Report(rounds=round_count(parts), **kept)
        profile = self.profile and self.profile.without_answers()
        contents = self._contents()
        return Model(*contents._replace(parts=parts, report=report, margins=None, profile=profile))

    def _raw(
        self, parts: Sequence[Part], output_map: OutputMap, matrix: Any, n_jobs: int | None
    ) -> NDArray[np.float64]:
        forest = Forest(parts, self.columns, output_map.raw(), len(self.schema.features))
        return forest.predict(matrix, n_jobs)

    @property
    def n_rounds(self) -> int:
        return round_count(self.parts)

    @cached_property
    def nbytes(self) -> int:
        """About how much memory the model holds once it has served rows of every kind."""
        return self.forest.nbytes + held_bytes(self._contents()) + lookup_bytes(self.schema)

    @property
    def row_cycles(self) -> float:
        """Roughly the CPU cycles that one row of a batch takes, whatever shape the trees have."""
        return self.forest.row_cycles

    def _contents(self) -> file.Contents:
        return file.Contents(*(getattr(self, name) for name in file.Contents._fields))

    def to_bytes(self) -> bytes:
        return file.encode(self._contents())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(*file.decode(bytes(data)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces `path` in one step, so a failure leaves the file that was there."""
        with replacing(Path(path)) as stream:
            stream.write(self.to_bytes())

    def to_onnx(self, path: str | os.PathLike[str], dtype: DTypeLike = np.float64) -> None:
        """`dtype` is that of the graph's numeric inputs."""
        from manyleaf.model.export.onnx_model import to_onnx

        with replacing(Path(path)) as stream:
            stream.write(to_onnx(self, dtype).SerializeToString())

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """The trees in a readable form. It cannot be loaded again."""
        from manyleaf.model.export.dump import write_json

        with replacing(Path(path)) as stream:
            write_json(self, stream)

    def __reduce__(self) -> tuple[Any, ...]:
        # scikit-learn and multiprocessing pickle estimators; the model travels as its file.
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return (
            f"<Model: {self.schema.task}, {len(self.schema.features)} features, "
            f"{len(self.schema.outputs)} outputs, {self.n_trees} trees>"
        )


def load(path: str | os.PathLike[str]) -> Model:
    try:
        return Model.from_bytes(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)} is not a usable model file: {error}") from None


def model_of(given: Any) -> Model:
    model = getattr(given, "model_", given)
    if not isinstance(model, Model):
        raise InputError(f"give a Model or a fitted estimator, not this {type(given).__name__}")
    return model
