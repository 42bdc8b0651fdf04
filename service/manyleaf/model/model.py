"""A trained model."""

import os
import secrets
import shutil
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.columns import Columns
from manyleaf.core.forest import Forest, OutputMap
from manyleaf.core.trees import Trees
from manyleaf.errors import ModelFileError
from manyleaf.model import file
from manyleaf.model.report import Curves, Report
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.schema import Schema

# What C keeps of each node beside the stored arrays: a walk node, a leaf's start, half a step.
_COMPILED_NODE_BYTES = 20


class Model:
    """Immutable, so any number of threads may predict with one at once."""

    def __init__(
        self,
        schema: Schema,
        columns: Columns,
        trees: Trees,
        output_map: OutputMap,
        report: Report,
        curves: Curves,
    ) -> None:
        self.schema = schema
        self.columns = columns
        self.trees = trees
        self.output_map = output_map
        self.report = report
        self.curves = curves
        self._forest = Forest(trees, columns, output_map, len(schema.features))

    def predict(self, X: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        """(rows, outputs), in the order of `schema.outputs`; probabilities for a classifier."""
        return self._forest.predict(feature_matrix(X, self.schema), n_jobs)

    def predict_encoded(self, matrix: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        """The same for a matrix that the schema has already encoded."""
        return self._forest.predict(matrix, n_jobs)

    @property
    def n_trees(self) -> int:
        return len(self.trees)

    @property
    def nbytes(self) -> int:
        """About how much memory the loaded trees take."""
        arrays = self.trees.arrays | self.columns.arrays
        stored = sum(array.nbytes for array in arrays.values())
        return stored + _COMPILED_NODE_BYTES * len(arrays["left"])

    def to_bytes(self) -> bytes:
        return file.encode(
            file.Parts(
                self.schema, self.columns, self.trees, self.output_map, self.report, self.curves
            )
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(*file.decode(bytes(data)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces `path` in one step, so a failure leaves the file that was there."""
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device is there to be written to, not replaced.
            Path(path).write_bytes(self.to_bytes())
            return
        target = Path(path).resolve()
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, partial)
                stream.write(self.to_bytes())
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        finally:
            partial.unlink(missing_ok=True)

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
