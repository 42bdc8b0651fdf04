"""Trees checked and compiled for prediction."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import cells_of, pointer
from manyleaf.core.library import check, ffi, lib
from manyleaf.core.threads import thread_count
from manyleaf.core.trees import Trees
from manyleaf.errors import ModelFileError

LinkKind = Literal["identity", "logistic", "softmax"]

# One block of the predictor, which no second thread could share.
_ROWS_FOR_ONE_THREAD = 64
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_predict, _from_buffer = lib.ml_forest_predict, ffi.from_buffer
_DOUBLES = ffi.typeof("double[]")


@dataclass(frozen=True)
class OutputMap:
    """From the trees' sums to answers: `offset + sums * scale`, then the links."""

    offset: NDArray[np.float64]  # (outputs,)
    scale: NDArray[np.float64]  # (outputs,), or a (leaf width, outputs) matrix
    links: tuple[tuple[LinkKind, int], ...]  # each covers that many adjacent outputs


class Forest:
    def __init__(self, trees: Trees, output_map: OutputMap, features: int) -> None:
        self._features = features
        self._outputs = outputs = len(output_map.offset)
        mixes = output_map.scale.ndim == 2
        links = ffi.new(
            "ml_link[]",
            [(getattr(lib, f"ML_LINK_{kind.upper()}"), size) for kind, size in output_map.links],
        )
        fields = {
            "outputs": outputs,
            "offset": pointer(output_map.offset, np.float64, (outputs,)),
            "scale": pointer(
                output_map.scale, np.float64, (trees.width, outputs) if mixes else (outputs,)
            ),
            "mixes": mixes,
            "links": links,
            "link_count": len(links),
        }
        self._borrowed = trees, fields
        defect, made = ffi.new("ml_defect *"), ffi.new("ml_forest **")
        status = lib.ml_forest_create(
            trees.as_struct(), features, ffi.new("ml_output_map *", fields), defect, made
        )
        if status == lib.ML_BAD_INPUT:
            places = {"tree": defect.tree, "node": defect.node}
            place = ", ".join(f"{name} {index}" for name, index in places.items() if index >= 0)
            raise ModelFileError(f"{place or 'the trees'}: {ffi.string(defect.reason).decode()}")
        check(status, "loading the trees")
        self._handle = ffi.gc(made[0], lib.ml_forest_free)

    def predict(self, matrix: NDArray[Any], n_jobs: int | None) -> NDArray[np.float64]:
        rows, features = matrix.shape
        if features != self._features:
            raise TypeError(f"the forest takes {self._features} features, not {features}")
        # One row takes less time in C than here, so the usual layout is checked the short way.
        dtype, flags = matrix.dtype, matrix.flags
        if (dtype is _FLOAT64 or dtype is _FLOAT32) and flags.c_contiguous and flags.aligned:
            cells = _from_buffer(matrix)
        else:
            matrix, cells = cells_of(matrix)
        threads = 1 if rows <= _ROWS_FOR_ONE_THREAD else thread_count(n_jobs)
        answers = np.empty((rows, self._outputs))
        row_stride, column_stride = matrix.strides
        if status := _predict(
            self._handle,
            cells,
            rows,
            dtype.itemsize == 8,
            row_stride,
            column_stride,
            threads,
            _from_buffer(_DOUBLES, answers),
        ):
            check(status, "prediction")
        return answers
