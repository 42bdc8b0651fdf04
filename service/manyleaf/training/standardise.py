"""Regression targets in units of their own spread, so that no output outweighs another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Selection
from manyleaf.core.peers import ALONE, Peers

# Blocks stay in the cache, and no temporary is as large as the targets.
_BLOCK_CELLS = 1 << 15
# A validation target may lie anywhere; beyond this its square would not fit a float32 sum.
_FARTHEST = 1e12
# Of the half range. Less can only be the rounding of the moments.
_SMALLEST_SPREAD = 1e-7


def centre_and_scale(
    targets: NDArray[Any],
    rows: Selection,
    weights: NDArray[np.float32] | None,
    cell_weights: NDArray[Any] | None,
    peers: Peers = ALONE,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's weighted mean and standard deviation, over its known cells. A constant's
    deviation is 0. Both kinds of weights are of the selected rows."""
    known = None if cell_weights is None else cell_weights > 0
    low, high = np.full((2, targets.shape[1]), [[np.inf], [-np.inf]])
    for span, block in _blocks(targets, rows):
        if known is not None:
            block[~known[span].T] = np.nan
        low, high = np.fmin(low, np.fmin.reduce(block, 1)), np.fmax(high, np.fmax.reduce(block, 1))
    low, high = peers.joined(low, np.fmin), peers.joined(high, np.fmax)
    low, high = np.where(low <= high, (low, high), 0.0)
    # Moments are taken within [-1, 1], where no offset swamps them and no square overflows.
    half_range = high / 2 - low / 2
    varies = half_range > np.finfo(np.float64).tiny
    middle, half_range = low + half_range, np.where(varies, half_range, 1.0)
    sums = np.zeros((3, targets.shape[1]))
    for span, block in _blocks(targets, rows):
        block -= middle[:, None]
        shares: Any = np.ones(block.shape[1]) if weights is None else weights[span]
        if cell_weights is not None:
            block *= cell_weights[span].T > 0
            shares = shares * cell_weights[span].T
        block /= half_range[:, None]
        weighted = block if weights is None and cell_weights is None else block * shares
        sums[0] += shares.sum(axis=-1, dtype=np.float64)
        sums[1:] += weighted.sum(axis=1), np.einsum("ij,ij->i", weighted, block)
    sums = peers.total(sums)
    mean, mean_square = sums[1:] / np.where(sums[0] > 0, sums[0], 1.0)
    spread = np.sqrt(np.maximum(mean_square - mean**2, _SMALLEST_SPREAD**2))
    return middle + mean * half_range, np.where(varies, spread * half_range, 0.0)


def write_residuals(
    targets: NDArray[Any],
    rows: Selection,
    centre: NDArray[np.float64],
    scale: NDArray[np.float64],
    residuals: NDArray[np.float32],
) -> None:
    """A score of zero less the standardised target."""
    for span, block in _blocks(targets, rows):
        with np.errstate(over="ignore"):
            np.subtract(centre[:, None], block, out=block)
            block /= scale[:, None]
        residuals[span] = block.clip(-_FARTHEST, _FARTHEST, out=block).T


def _blocks(targets: NDArray[Any], rows: Selection) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """Float64 copies, transposed: NumPy is slow along a short last axis."""
    step = max(64, _BLOCK_CELLS // targets.shape[1])
    for start in range(0, len(targets if rows is None else rows), step):
        span = slice(start, start + step)
        yield span, np.array(targets[span if rows is None else rows[span]].T, np.float64, order="C")
