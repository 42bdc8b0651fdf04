"""Trees checked and compiled for prediction."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import FLOAT_TYPES, matrix_struct, pointer
from manyleaf.core.columns import Columns
from manyleaf.core.library import check, ffi, lib
from manyleaf.core.threads import thread_count
from manyleaf.core.trees import Trees
from manyleaf.errors import ModelFileError

LinkKind = Literal["identity", "logistic", "softmax"]

_predict_row, _from_buffer, _empty = lib.ml_forest_predict_row, ffi.from_buffer, np.empty
_DOUBLES, _ARRAY = ffi.typeof("double[]"), np.ndarray
# The predictor's smallest block, which no second thread could share.
_ROWS_FOR_ONE_THREAD = 64


@dataclass(frozen=True)
class OutputMap:
    """From the trees' sums to answers: `offset + sums * scale`, then the links."""

    offset: NDArray[np.float64]  # (outputs,)
    scale: NDArray[np.float64]  # (outputs,), or a (leaf width, outputs) matrix
    links: tuple[tuple[LinkKind, int], ...]  # each covers that many adjacent outputs


class Forest:
    def __init__(self, trees: Trees, columns: Columns, output_map: OutputMap, inputs: int) -> None:
        outputs = len(output_map.offset)
        self._row_shape, self._answer_shape = (1, inputs), (1, outputs)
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
        self._borrowed = trees, columns, fields
        defect, made = ffi.new("ml_defect *"), ffi.new("ml_forest **")
        map_ = ffi.new("ml_output_map *", fields)
        status = lib.ml_forest_create(
            trees.as_struct(), columns.as_struct(), inputs, map_, defect, made
        )
        if status == lib.ML_BAD_INPUT:
            places = {"tree": defect.tree, "node": defect.node}
            place = ", ".join(f"{name} {index}" for name, index in places.items() if index >= 0)
            raise ModelFileError(f"{place or 'the trees'}: {ffi.string(defect.reason).decode()}")
        check(status, "loading the trees")
        self._handle = ffi.gc(made[0], lib.ml_forest_free)

    def predict(self, matrix: Any, n_jobs: int | None) -> NDArray[np.float64]:
        # One row takes less time in C than in Python, so its way here is kept short.
        shape = matrix.shape
        if shape == self._row_shape and type(matrix) is _ARRAY and matrix.dtype in FLOAT_TYPES:
            answers, row = _empty(self._answer_shape), matrix.tobytes()
            status = _predict_row(self._handle, row, len(row), _from_buffer(_DOUBLES, answers))
        else:
            answers = _empty((shape[0], self._answer_shape[1]))
            threads = 1 if shape[0] <= _ROWS_FOR_ONE_THREAD else thread_count(n_jobs)
            status = lib.ml_forest_predict(
                self._handle, matrix_struct(matrix), threads, _from_buffer(_DOUBLES, answers)
            )
        if status:
            check(status, "prediction")
        return answers
