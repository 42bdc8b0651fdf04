"""Trees checked and compiled for prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import FLOAT_TYPES, matrix_struct, pointer
from manyleaf.core.columns import Columns
from manyleaf.core.leaves import Leaves
from manyleaf.core.library import check, ffi, lib
from manyleaf.core.linear import Linear
from manyleaf.core.threads import thread_count
from manyleaf.core.trees import GrownTrees, Trees
from manyleaf.errors import InputError, ModelFileError

LinkKind = Literal["identity", "logistic", "softmax", "exp", "sort"]

_predict_row, _from_buffer, _empty = lib.ml_forest_predict_row, ffi.from_buffer, np.empty
_DOUBLES, _ARRAY = ffi.typeof("double[]"), np.ndarray
# The predictor's smallest block, which no second thread could share.
_ROWS_FOR_ONE_THREAD = 64


@dataclass(frozen=True)
class Part:
    """Trees, one a round, whose leaves add up to one vector. `sums * scale`, or `sums @ scale`
    for a matrix, is added to the raw scores of `outputs`."""

    trees: Trees
    leaves: Leaves
    outputs: NDArray[np.int32]
    scale: NDArray[np.float64]
    first_round: int = 0
    # Whether the scale divides by the number of trees.
    averages: bool = False

    @classmethod
    def empty(cls) -> Part:
        return cls(*GrownTrees(1).take(0), np.zeros(1, np.int32), np.ones(1))

    def fields(self) -> dict[str, Any]:
        mixes, count, width = self.scale.ndim == 2, len(self.outputs), self.leaves.width
        cover = self.trees.arrays["cover"]
        return {
            "trees": len(self.trees),
            "width": width,
            "leaves": len(self.leaves),
            "output_count": count,
            "outputs": pointer(self.outputs, np.int32, (count,)),
            "scale": pointer(self.scale, np.float64, (width, count) if mixes else (count,)),
            "mixes": mixes,
            "cover": pointer(cover, np.float32, self.trees.arrays["left"].shape),
            **self.leaves.fields(),
        }


@dataclass(frozen=True)
class OutputMap:
    """Raw scores are `offset`, the parts and `linear`. The links, then the bounds, make answers."""

    offset: NDArray[np.float64]  # (outputs,)
    links: tuple[tuple[LinkKind, int], ...]  # each covers that many adjacent outputs
    bounds: NDArray[np.float64] | None = None  # (2, outputs)
    linear: Linear | None = None

    def raw(self) -> OutputMap:
        return OutputMap(self.offset, (("identity", len(self.offset)),), None, self.linear)

    def answers(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        answers = np.array(scores, np.float64, order="C")
        cells = pointer(answers, np.float64, (len(answers), len(self.offset)))
        check(lib.ml_finish_scores(self.as_struct(), len(answers), cells), "the links")
        return answers

    def as_struct(self) -> Any:
        outputs = len(self.offset)
        kinds = [(getattr(lib, f"ML_LINK_{kind.upper()}"), size) for kind, size in self.links]
        fields = (
            outputs,
            pointer(self.offset, np.float64, (outputs,)),
            ffi.new("ml_link[]", kinds),
            len(kinds),
            pointer(self.bounds, np.float64, (2, outputs)),
            self.linear.fields(outputs) if self.linear else (),
        )
        # The destructor's only job is to keep the arrays.
        return ffi.gc(ffi.new("ml_output_map *", fields), lambda _: fields)


def check_trees(trees: Trees, columns: Columns, inputs: int) -> None:
    defect = ffi.new("ml_defect *")
    _check(lib.ml_check_trees(trees.as_struct(), columns.as_struct(), inputs, defect), defect)


def _check(status: int, defect: Any) -> None:
    if status == lib.ML_BAD_INPUT:
        places = {"tree": defect.tree, "node": defect.node}
        place = ", ".join(f"{name} {index}" for name, index in places.items() if index >= 0)
        raise ModelFileError(f"{place or 'the trees'}: {ffi.string(defect.reason).decode()}")
    check(status, "loading the trees")


class Forest:
    def __init__(
        self, parts: Sequence[Part], columns: Columns, output_map: OutputMap, inputs: int
    ) -> None:
        self._row_shape, self._answer_shape = (1, inputs), (1, len(output_map.offset))
        trees, map_ = Trees.joined([part.trees for part in parts]), output_map.as_struct()
        self._borrowed = tuple(parts), columns, map_
        defect, made = ffi.new("ml_defect *"), ffi.new("ml_forest **")
        status = lib.ml_forest_create(
            trees.as_struct(),
            ffi.new("ml_part[]", [part.fields() for part in parts]),
            len(parts),
            columns.as_struct(),
            inputs,
            map_,
            defect,
            made,
        )
        _check(status, defect)
        self._handle = ffi.gc(made[0], lib.ml_forest_free)
        cost = lib.ml_forest_cost(self._handle)
        # What C holds, apart from the arrays that it borrows.
        self.nbytes: int = cost.bytes
        self.row_cycles: float = cost.row_cycles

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

    def shap_values(self, matrix: Any, n_jobs: int | None) -> NDArray[np.float64]:
        values = np.zeros((matrix.shape[0], self._row_shape[1] + 1, self._answer_shape[1]))
        cells = pointer(values, np.float64, values.shape)
        _check_explained(
            lib.ml_forest_explain(self._handle, matrix_struct(matrix), thread_count(n_jobs), cells)
        )
        return values

    def gains(
        self, part_weights: NDArray[np.float64], units: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """(inputs, outputs): the variance of the trees' values that each input's splits explain."""
        gains = np.zeros((self._row_shape[1], self._answer_shape[1]))
        status = lib.ml_forest_gains(
            self._handle,
            pointer(part_weights, np.float64, (len(self._borrowed[0]),)),
            pointer(units, np.float64, gains.shape[1:]),
            pointer(gains, np.float64, gains.shape),
        )
        _check_explained(status)
        return gains


def _check_explained(status: int) -> None:
    if status == lib.ML_BAD_INPUT:
        raise InputError(
            f"a tree of over {lib.ML_MAX_EXPLAINED_DEPTH} levels cannot be explained; "
            "train with a lower max_depth"
        )
    check(status, "the explanation")
