"""Hashes of rows, which tell later whether a model was fitted on a row. They are stored, so the
function must never change. A chance match only keeps a row out of a comparison."""

import numpy as np
from numpy.typing import NDArray

from manyleaf.tables.examples import Examples

type Hashes = NDArray[np.uint32]

_CELLS_AT_ONCE = 1 << 16
_MISSING = np.uint32(0x7FC00000)


def row_hashes(examples: Examples) -> Hashes:
    """Of features and targets as float32, so that a row is known again in another file format."""
    features, targets, known = examples.features, examples.targets, examples.known
    width = features.shape[1] + targets.shape[1]
    multipliers = _scrambled(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    hashes, step = np.empty(len(targets), np.uint32), max(_CELLS_AT_ONCE // width, 1)
    for start in range(0, len(targets), step):
        rows = slice(start, start + step)
        answers = targets[rows] if known is None else np.where(known[rows], targets[rows], np.nan)
        with np.errstate(over="ignore"):
            # Adding zero makes -0.0 into 0.0.
            cells = np.hstack([features[rows], answers], dtype=np.float32, casting="unsafe") + 0
        bits = np.where(np.isnan(cells), _MISSING, cells.view(np.uint32))
        hashes[rows] = _scrambled(bits @ multipliers) >> np.uint64(32)
    return hashes


def to_bytes(*sets: Hashes) -> bytes:
    """Their union: sorted, little-endian."""
    return np.unique(np.concatenate(sets)).astype("<u4").tobytes()


def from_bytes(content: bytes) -> Hashes:
    return np.frombuffer(content, "<u4")


def _scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64 (Steele et al., 2014)."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))
