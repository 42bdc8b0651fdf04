"""The C side of boosting: one call does all the work of a round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manyleaf.core.arrays import padded_rows, padded_width, pointer
from manyleaf.core.bins import Bins
from manyleaf.core.library import check, ffi, lib
from manyleaf.core.peers import ALONE, Peers
from manyleaf.core.trees import GrownTrees

Loss = Literal[
    "squared_error",
    "logistic",
    "softmax",
    "quantile",
    "huber",
    "tweedie",
    "lambdarank",
    "cox",
    "given",
]
_TARGET_TYPES = {
    "logistic": np.uint8,
    "tweedie": np.float32,
    "lambdarank": np.float32,
    "cox": np.float32,
}


@dataclass(frozen=True)
class Settings:
    """The numbers of ml_settings."""

    learning_rate: float
    reg_alpha: float
    reg_lambda: float
    min_split_gain: float
    min_child_weight: float
    subsample: float
    category_smoothing: float
    leaf_shrinkage: float
    max_depth: int
    max_leaves: int
    min_samples_leaf: int
    min_samples_split: int
    features_per_tree: int
    features_per_node: int
    sketch: int
    leaf_outputs: int
    chooses_outputs_jointly: bool
    random_thresholds: bool
    measures_out_of_bag: bool
    threads: int
    seed: int
    histogram_bytes: int = 256 << 20


class Head:
    """Adjacent outputs under one loss. The caller fills `scores` and `targets`; see ml_head."""

    def __init__(self, loss: Loss, rows: int, outputs: int, parameters: ArrayLike = 0.0) -> None:
        self.loss, self.rows, self.outputs = loss, rows, outputs
        self._arrays: dict[str, NDArray[Any]] = {}
        self._new_cells("parameters", 1)[:] = parameters
        self.scores = self._new_cells("scores", rows)
        self.padded_scores = self._arrays["scores"]
        if loss in ("logistic", "softmax"):
            self.padded_scores[:, outputs:] = -1e30
        self.targets: NDArray[Any] = np.empty(0)
        if loss == "softmax":
            self.targets = np.zeros(rows, np.int32)
        elif loss in _TARGET_TYPES:
            self.targets = padded_rows(rows, outputs, _TARGET_TYPES[loss])[:, :outputs]
        self._runs: dict[str, Any] = {}

    def weigh_cells(self, weights: NDArray[Any] | None) -> None:
        """`weights` has a column for each output, or one for all. Zero masks a cell."""
        if weights is not None:
            self._new_cells("cell_weights", self.rows)[:] = weights

    def set_runs(self, keys: NDArray[Any]) -> None:
        """Puts the rows in runs of equal keys, the lowest first."""
        order = keys.argsort(kind="stable").astype(np.int32)
        changes = np.flatnonzero(keys[order[1:]] != keys[order[:-1]]) + 1
        starts = np.r_[0, changes, self.rows].astype(np.int32)
        self._runs = {
            "order": pointer(order, np.int32, (self.rows,)),
            "run_starts": pointer(starts, np.int32, starts.shape),
            "run_count": len(starts) - 1,
        }

    def share(self, name: Literal["gradients", "hessians"]) -> NDArray[np.float32]:
        """Cells that the booster and the caller both see."""
        return self._new_cells(name, self.rows)

    def fields(self, rows: int) -> dict[str, Any]:
        stride = padded_width(self.outputs)
        cells = {
            name: pointer(array, np.float32, (1 if name == "parameters" else rows, stride))
            for name, array in self._arrays.items()
        }
        return {
            "loss": getattr(lib, f"ML_{self.loss.upper()}"),
            "outputs": self.outputs,
            "targets": ffi.cast("void *", self.targets.ctypes.data),
            **cells,
            **self._runs,
        }

    def _new_cells(self, name: str, rows: int) -> NDArray[np.float32]:
        self._arrays[name] = padded_rows(rows, self.outputs)
        return self._arrays[name][:, : self.outputs]


class BinnedExamples:
    """An ml_examples, with all that it points into. A booster uses up the heads' scores."""

    def __init__(
        self,
        bins: Bins,
        heads: Sequence[Head],
        weights: NDArray[np.float32] | None,
        row_leaves: NDArray[np.int32] | None = None,
        peers: Peers = ALONE,
        row_numbers: NDArray[np.int32] | None = None,
    ) -> None:
        self.heads, self.features, self.peers = heads, bins.features, peers
        self.outputs = sum(head.outputs for head in heads)
        structs = ffi.new("ml_head[]", [head.fields(bins.rows) for head in heads])
        add_up = peers.add_up()
        self._borrowed = bins, weights, structs, row_leaves, add_up, row_numbers
        fields = (
            bins.handle,
            pointer(weights, np.float32, (bins.rows,)),
            structs,
            len(heads),
            pointer(row_leaves, np.int32, (bins.rows,)),
            add_up,
            pointer(row_numbers, np.int32, (bins.rows,)),
        )
        self.struct = ffi.new("ml_examples *", fields)


class Booster:
    """`close` stops its threads and frees all but the trees.

    Losses are (3, outputs): in training, in validation, and the fall out of the bag.
    """

    def __init__(
        self,
        settings: Settings,
        training: BinnedExamples,
        validation: BinnedExamples | None,
        output_weights: NDArray[np.float64],
        monotone: NDArray[np.int8] | None = None,
        sample_rates: NDArray[np.float32] | None = None,
    ) -> None:
        outputs = self._outputs = training.outputs
        self._borrowed = training, validation, output_weights, monotone, sample_rates
        self.trees, self._peers = GrownTrees(outputs), training.peers
        arrays = {
            "output_weights": pointer(output_weights, np.float64, (outputs,)),
            "sample_rates": pointer(sample_rates, np.float32, (training.heads[0].rows,)),
            "monotone": pointer(monotone, np.int8, (training.features, outputs)),
        }
        made, self._round = ffi.new("ml_booster **"), ffi.new("ml_round *")
        status = lib.ml_booster_create(
            ffi.new("ml_settings *", vars(settings) | arrays),
            training.struct,
            validation.struct if validation else ffi.NULL,
            made,
        )
        check(status, "training")
        self._handle = ffi.gc(made[0], lib.ml_booster_free)
        self._peers.check()

    def close(self) -> None:
        ffi.release(self._handle)
        del self._handle, self._borrowed

    def step(self) -> NDArray[np.float64]:
        """Adds a tree, and returns the losses with it."""
        check(lib.ml_booster_step(self._handle, self._round), "training")
        self._peers.check()
        self.trees.append(self._round.tree, self._round.values)
        return self.losses()

    def losses(self) -> NDArray[np.float64]:
        losses = ffi.buffer(lib.ml_booster_losses(self._handle), 24 * self._outputs)
        return np.frombuffer(losses[:]).reshape(3, -1)

    def refresh(self) -> None:
        """Takes in what the caller has changed in the heads, the weights or the trees."""
        lib.ml_booster_refresh(self._handle, len(self.trees))
