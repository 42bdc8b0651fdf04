"""The C side of boosting: one call does all the work of a round."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import padded_rows, padded_width, pointer
from manyleaf.core.bins import Bins
from manyleaf.core.library import check, ffi, lib
from manyleaf.core.trees import GrownTrees

Loss = Literal["squared_error", "logistic", "softmax"]


@dataclass(frozen=True)
class Settings:
    """The fields of ml_settings."""

    learning_rate: float
    reg_alpha: float
    reg_lambda: float
    min_split_gain: float
    subsample: float
    category_smoothing: float
    max_depth: int
    min_samples_leaf: int
    min_samples_split: int
    features_per_node: int
    sketch: int
    threads: int
    seed: int
    histogram_bytes: int = 256 << 20


class Head:
    """Adjacent outputs under one loss. The caller fills `scores` and `targets`; see ml_head."""

    def __init__(self, loss: Loss, rows: int, outputs: int) -> None:
        self.loss, self.outputs = loss, outputs
        self._scores = padded_rows(rows, outputs)
        self.scores: NDArray[np.float32] = self._scores[:, :outputs]
        self.targets: NDArray[Any] = np.empty(0)
        self._cell_weights: NDArray[np.float32] | None = None
        if loss != "squared_error":
            self._scores[:, outputs:] = -1e30
        if loss == "logistic":
            self.targets = padded_rows(rows, outputs, np.uint8)[:, :outputs]
        elif loss == "softmax":
            self.targets = np.zeros(rows, np.int32)

    def weigh_cells(self, weights: NDArray[Any]) -> None:
        """`weights` has a column for each output, or one for all. Zero masks a cell."""
        self._cell_weights = padded_rows(len(weights), self.outputs)
        self._cell_weights[:, : self.outputs] = weights

    def fields(self, rows: int) -> tuple[Any, ...]:
        shape = rows, padded_width(self.outputs)
        return (
            getattr(lib, f"ML_{self.loss.upper()}"),
            self.outputs,
            pointer(self._scores, np.float32, shape),
            ffi.cast("void *", self.targets.ctypes.data),
            pointer(self._cell_weights, np.float32, shape),
        )


class BinnedExamples:
    """An ml_examples, with all that it points into. A booster uses up the heads' scores."""

    def __init__(
        self, bins: Bins, heads: Sequence[Head], weights: NDArray[np.float32] | None
    ) -> None:
        self.outputs = sum(head.outputs for head in heads)
        structs = ffi.new("ml_head[]", [head.fields(bins.rows) for head in heads])
        self._borrowed = bins, heads, weights, structs
        self.struct = ffi.new(
            "ml_examples *",
            (bins.handle, pointer(weights, np.float32, (bins.rows,)), structs, len(heads)),
        )


class Booster:
    """Use it in a `with` block, whose end stops its threads and frees all but the trees."""

    def __init__(
        self, settings: Settings, training: BinnedExamples, validation: BinnedExamples | None
    ) -> None:
        self._borrowed = training, validation
        self._loss_shape = (2 if validation else 1, training.outputs)
        self.trees = GrownTrees(training.outputs)
        made = ffi.new("ml_booster **")
        status = lib.ml_booster_create(
            ffi.new("ml_settings *", asdict(settings)),
            training.struct,
            validation.struct if validation else ffi.NULL,
            made,
        )
        check(status, "training")
        self._handle = ffi.gc(made[0], lib.ml_booster_free)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ffi.release(self._handle)
        del self._handle, self._borrowed

    def step(self) -> NDArray[np.float64]:
        """Adds a tree. Returns each output's mean loss: a row for training, one for validation."""
        tree, losses = ffi.new("ml_trees *"), np.empty(self._loss_shape)
        status = lib.ml_booster_step(self._handle, tree, ffi.from_buffer("double[]", losses))
        check(status, "training")
        self.trees.append(tree)
        return losses
