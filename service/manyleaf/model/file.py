"""The fields of a model file, and their checks. C checks the indices afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyleaf.core.columns import COLUMN_ARRAYS, Columns
from manyleaf.core.forest import OutputMap, Part, check_trees
from manyleaf.core.histograms import BINS, Histograms
from manyleaf.core.leaves import DenseLeaves, Leaves, SparseLeaves, count_values
from manyleaf.core.linear import Linear
from manyleaf.core.trees import NODE_ARRAYS, SET_BYTES, Trees
from manyleaf.errors import ModelFileError
from manyleaf.model import container
from manyleaf.model.document import FORMAT_VERSION, Document, PartFields, read_document
from manyleaf.model.intervals import COVERAGES
from manyleaf.model.profile import CALIBRATION_FIELDS, CALIBRATION_GROUPS, Profile
from manyleaf.model.report import Curves, Report
from manyleaf.tables.schema import Schema

# Any trees over this many fit the 24 bits that the predictor has for a column.
_MOST_COLUMNS = 4_000_000
# Half of the largest floats, which leaves room for what rounding adds to a sum.
_LARGEST_SUM, _LARGEST_SCORE = (float(np.finfo(own).max) / 2 for own in (np.float32, np.float64))
# The file has these for the splits alone, and a leaf gets this value.
_OF_SPLITS = {"feature": -1, "threshold": 0, "missing_left": 0, "gain": 0}
# Each holds the parts' own, end to end.
_PART_ARRAYS: dict[str, type[np.generic]] = {
    "part_outputs": np.int32,
    "scale": np.float64,
    "values": np.float32,
    "leaf_sizes": np.uint16,
    "value_column": np.uint16,
}


class Contents(NamedTuple):
    schema: Schema
    columns: Columns
    parts: Sequence[Part]
    output_map: OutputMap
    report: Report
    curves: Curves
    margins: NDArray[np.float64] | None
    profile: Profile | None


def encode(contents: Contents) -> bytes:
    described, pieces = zip(*map(_encode_part, contents.parts), strict=True)
    document = Document(
        format=FORMAT_VERSION,
        table=contents.schema,
        parts=list(described),
        links=contents.output_map.links,
        report=contents.report,
    )
    nodes = Trees.joined([part.trees for part in contents.parts]).arrays
    arrays = {
        **contents.columns.arrays,
        **nodes,
        **{name: nodes[name][nodes["left"] != -1] for name in _OF_SPLITS},
        "offset": contents.output_map.offset,
        "margins": contents.margins,
        "bounds": contents.output_map.bounds,
        **{f"{name}_curve": curve for name, curve in vars(contents.curves).items()},
    }
    if linear := contents.output_map.linear:
        arrays |= {f"linear_{name}": array for name, array in vars(linear).items()}
    for name, own in vars(contents.profile).items() if contents.profile else ():
        members = vars(own) if isinstance(own, Histograms) else {"": own}
        arrays |= {f"profile_{name}_{key}".rstrip("_"): array for key, array in members.items()}
    for name, dtype in _PART_ARRAYS.items():
        own = [np.ravel(piece.get(name, np.empty(0, dtype))) for piece in pieces]
        arrays[name] = own[0] if len(own) == 1 else np.concatenate(own)
    present = {name: array for name, array in arrays.items() if array is not None}
    return container.pack(document.model_dump(), present)


def _encode_part(part: Part) -> tuple[PartFields, dict[str, NDArray[Any]]]:
    leaves = part.leaves
    # A sparse value takes 6 bytes and its leaf 2, where a dense value takes 4.
    is_sparse = 3 * count_values(leaves) + len(leaves) < 2 * len(leaves) * leaves.width
    arrays: dict[str, NDArray[Any]] = {"part_outputs": part.outputs, "scale": part.scale}
    if is_sparse:
        sparse = leaves.sparse()
        sizes = np.diff(sparse.start).astype(np.uint16)
        arrays |= {"values": sparse.values, "leaf_sizes": sizes, "value_column": sparse.columns}
    else:
        arrays["values"] = leaves.dense().values
    described = PartFields(
        trees=len(part.trees),
        first_round=part.first_round,
        width=leaves.width,
        outputs=len(part.outputs),
        mixes=part.scale.ndim == 2,
        sparse=is_sparse,
        averages=part.averages,
    )
    return described, arrays


def decode(data: bytes) -> Contents:
    given, arrays = container.unpack(data)
    document = read_document(given)
    outputs = len(document.table.outputs)
    reader = _ArrayReader(arrays)
    columns = _columns(reader)
    parts = _parts(reader, document, columns)
    output_map = OutputMap(
        reader.take("offset", np.float64, (outputs,)),
        document.links,
        reader.take("bounds", np.float64, (2, outputs)) if "bounds" in arrays else None,
        _linear(reader, outputs) if "linear_inputs" in arrays else None,
    )
    curves = {"rounds": reader.take("rounds_curve", np.int64, (None,))}
    for name in (field.name for field in fields(Curves)[1:]):
        if name == "training" or f"{name}_curve" in arrays:
            shape = (len(curves["rounds"]), outputs)[: 1 if name == "eval_metric" else 2]
            curves[name] = reader.take(f"{name}_curve", np.float64, shape)
    shape = len(COVERAGES), outputs
    margins = reader.take("margins", np.float64, shape) if "margins" in arrays else None
    if margins is not None and document.table.task != "regression":
        raise ModelFileError("array 'margins' is only for a regression")
    profile = _profile(reader, document.table) if "profile_typical" in reader else None
    reader.check_none_left()
    _check_no_overflow(parts, output_map)
    return Contents(
        document.table,
        columns,
        parts,
        output_map,
        document.report,
        Curves(**curves),
        margins,
        profile,
    )


class _ArrayReader:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._left = dict(arrays)
        self._unread: dict[str, NDArray[Any]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> NDArray[Any]:
        """None in `shape` is any length."""
        if name not in self._left:
            raise ModelFileError(f"array {name!r} is missing")
        array = self._left.pop(name)
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ModelFileError(
                f"array {name!r} is {array.dtype} {array.shape!s:.80}, "
                f"not {np.dtype(dtype)} {shape}"
            )
        # A threshold is infinite where a split parts the missing values from all others.
        if name != "threshold" and not np.isfinite(array).all():
            raise ModelFileError(f"array {name!r} holds a value that is not finite")
        return np.require(array, requirements="A")

    def take_next(self, name: str, count: int) -> NDArray[Any]:
        """The next stretch of one of the _PART_ARRAYS."""
        if name not in self._unread:
            self._unread[name] = self.take(name, _PART_ARRAYS[name], (None,))
        array = self._unread[name]
        if count > len(array):
            raise ModelFileError(f"array {name!r} is too short for the parts")
        self._unread[name] = array[count:]
        return array[:count]

    def check_none_left(self) -> None:
        for name in _PART_ARRAYS:
            self.take_next(name, 0)
            if len(self._unread[name]):
                raise ModelFileError(f"array {name!r} is too long for the parts")
        if self._left:
            raise ModelFileError(f"array {min(self._left)!r:.80} is not part of the format")


def _columns(reader: _ArrayReader) -> Columns:
    arrays = {name: reader.take(name, dtype, (None,)) for name, dtype in COLUMN_ARRAYS.items()}
    count = len(arrays["column_input"])
    if (len(arrays["column_kind"]), len(arrays["table_start"])) != (count, count + 1):
        raise ModelFileError("the arrays that describe the columns differ in length")
    if count > _MOST_COLUMNS:
        raise ModelFileError(f"array 'column_input' has over {_MOST_COLUMNS:,} columns")
    return Columns(arrays)


def _linear(reader: _ArrayReader, outputs: int) -> Linear:
    inputs = reader.take("linear_inputs", np.int32, (None,))
    ranges = reader.take("linear_ranges", np.float64, (len(inputs), 3))
    weights = reader.take("linear_weights", np.float64, (len(inputs), outputs))
    return Linear(inputs, ranges, weights, reader.take("linear_limits", np.float64, (2, outputs)))


def _profile(reader: _ArrayReader, schema: Schema) -> Profile:
    def histograms(name: str, count: int) -> Histograms:
        edges = reader.take(f"profile_{name}_edges", np.float64, (count, BINS - 1))
        return Histograms(
            edges, reader.take(f"profile_{name}_counts", np.uint16, (count, BINS + 1))
        )

    features, outputs = len(schema.features), len(schema.outputs)
    groups = outputs, CALIBRATION_GROUPS, len(CALIBRATION_FIELDS)
    return Profile(
        histograms("features", features),
        reader.take("profile_typical", np.float64, (features,)),
        reader.take("profile_spreads", np.float64, (features,)),
        histograms("outputs", outputs) if "profile_outputs_edges" in reader else None,
        reader.take("profile_calibration", np.float64, groups)
        if "profile_calibration" in reader
        else None,
    )


def _parts(reader: _ArrayReader, document: Document, columns: Columns) -> list[Part]:
    bounds = list(accumulate((part.trees for part in document.parts), initial=0))
    first_node = reader.take("first_node", np.int32, (bounds[-1] + 1,))
    nodes = (int(first_node[-1]),)
    arrays = {name: reader.take(name, NODE_ARRAYS[name], nodes) for name in ("left", "cover")}
    splits = np.flatnonzero(arrays["left"] != -1)
    for name, in_leaves in _OF_SPLITS.items():
        arrays[name] = np.full(nodes, in_leaves, NODE_ARRAYS[name])
        arrays[name][splits] = reader.take(name, NODE_ARRAYS[name], splits.shape)
    sets = reader.take("sets", np.uint8, (None, SET_BYTES))
    trees = Trees(arrays | {"first_node": first_node, "sets": sets})
    check_trees(trees, columns, len(document.table.features))
    parts = []
    for part, own in zip(document.parts, trees.cut(bounds, columns), strict=True):
        outputs = reader.take_next("part_outputs", part.outputs)
        scale = reader.take_next("scale", part.outputs * (part.width if part.mixes else 1))
        scale = scale.reshape(part.width, -1) if part.mixes else scale
        leaves = _leaves(reader, part, int(own.first_leaves()[-1]))
        parts.append(Part(own, leaves, outputs, scale, part.first_round, part.averages))
    return parts


@np.errstate(over="ignore", invalid="ignore")
def _check_no_overflow(parts: Sequence[Part], output_map: OutputMap) -> None:
    """Bounds each output's raw score. Finite scores give finite answers under every link."""
    reach = abs(output_map.offset)
    if output_map.linear:
        reach += abs(output_map.linear.limits).max(axis=0)
    for part in parts:
        values = part.leaves.values
        largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
        # The first rounds of an average have a larger scale.
        sums = max(largest, part.averages) * len(part.trees)
        if sums > _LARGEST_SUM:
            raise ModelFileError("array 'values' holds a value so large that sums could overflow")
        # C refuses an output that is out of range.
        np.add.at(reach, part.outputs % len(reach), sums * abs(np.atleast_2d(part.scale)).sum(0))
    if not reach.max() < _LARGEST_SCORE:
        raise ModelFileError(
            "array 'scale', 'offset' or 'linear_limits' holds values so large that answers could "
            "overflow"
        )


def _leaves(reader: _ArrayReader, part: PartFields, count: int) -> Leaves:
    sizes = reader.take_next("leaf_sizes", count) if part.sparse else None
    values = reader.take_next("values", count * part.width if sizes is None else int(sizes.sum()))
    if sizes is None:
        return DenseLeaves.copied_from(values.reshape(count, part.width))
    columns = reader.take_next("value_column", len(values))
    places = np.arange(count).repeat(sizes) * part.width + columns
    if columns.max(initial=0) >= part.width or (np.diff(places) <= 0).any():
        raise ModelFileError("array 'value_column' is out of range, or does not rise within a leaf")
    # Views would keep the other parts' values in memory twice.
    starts = np.r_[0, sizes].cumsum(dtype=np.int32)
    return SparseLeaves(starts, columns.copy(), values.copy(), part.width)
