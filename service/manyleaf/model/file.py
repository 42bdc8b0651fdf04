"""The fields of a model file, and their checks. C checks the trees' indices afterwards."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from manyleaf.core.columns import COLUMN_ARRAYS, Columns
from manyleaf.core.forest import LinkKind, OutputMap
from manyleaf.core.trees import NODE_ARRAYS, SET_BYTES, Trees
from manyleaf.errors import ModelFileError
from manyleaf.model import container
from manyleaf.model.report import Curves, Report
from manyleaf.tables.limits import MAX_OUTPUTS
from manyleaf.tables.schema import Schema

FORMAT_VERSION = 1


class Parts(NamedTuple):
    schema: Schema
    columns: Columns
    trees: Trees
    output_map: OutputMap
    report: Report
    curves: Curves


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int
    table: Schema
    links: tuple[tuple[LinkKind, Annotated[int, Field(ge=1, le=MAX_OUTPUTS)]], ...]
    report: Report


def encode(parts: Parts) -> bytes:
    document = _Document(
        format=FORMAT_VERSION, table=parts.schema, links=parts.output_map.links, report=parts.report
    )
    arrays = {
        **parts.columns.arrays,
        **parts.trees.arrays,
        "offset": parts.output_map.offset,
        "scale": parts.output_map.scale,
        "training_curve": parts.curves.training,
    }
    if parts.curves.validation is not None:
        arrays["validation_curve"] = parts.curves.validation
    return container.pack(document.model_dump(), arrays)


def decode(data: bytes) -> Parts:
    fields, arrays = container.unpack(data)
    document = _document(fields)
    outputs = len(document.table.outputs)
    reader = _ArrayReader(arrays)
    columns, trees = _columns(reader), _trees(reader, outputs)
    mixes = "scale" in arrays and arrays["scale"].ndim == 2
    output_map = OutputMap(
        reader.take("offset", np.float64, (outputs,)).copy(),
        reader.take("scale", np.float64, (trees.width, outputs) if mixes else (outputs,)).copy(),
        document.links,
    )
    training = reader.take("training_curve", np.float64, (None, outputs))
    validation = None
    if "validation_curve" in arrays:
        validation = reader.take("validation_curve", np.float64, training.shape)
    reader.check_none_left()
    curves = Curves(training, validation)
    return Parts(document.table, columns, trees, output_map, document.report, curves)


def _document(fields: dict[str, Any]) -> _Document:
    version = fields.get("format")
    if version != FORMAT_VERSION:
        raise ModelFileError(
            f"the file has format {version!r:.20}, and this release reads format "
            f"{FORMAT_VERSION}; upgrade manyleaf"
        )
    try:
        return _Document.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ModelFileError(f"field {place:.80}: {first['msg']}") from None


class _ArrayReader:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._left = dict(arrays)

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
                f"array {name!r} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}"
            )
        # A threshold is infinite where a split parts the missing values from all others.
        if name != "threshold" and not np.isfinite(array).all():
            raise ModelFileError(f"array {name!r} holds a value that is not finite")
        return array

    def check_none_left(self) -> None:
        if self._left:
            raise ModelFileError(f"array {min(self._left)!r:.80} is not part of the format")


def _columns(reader: _ArrayReader) -> Columns:
    arrays = {name: reader.take(name, dtype, (None,)) for name, dtype in COLUMN_ARRAYS.items()}
    if (
        not len(arrays["column_input"])
        == len(arrays["column_kind"])
        == len(arrays["table_start"]) - 1
    ):
        raise ModelFileError("the arrays that describe the columns differ in length")
    return Columns(arrays)


def _trees(reader: _ArrayReader, outputs: int) -> Trees:
    first_node = reader.take("first_node", np.int32, (None,))
    values = reader.take("values", np.float32, (None, None))
    if len(first_node) == 0 or not 1 <= values.shape[1] <= outputs:
        raise ModelFileError("array 'first_node' is empty, or 'values' has the wrong width")
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest * len(first_node) > float(np.finfo(np.float32).max):
        raise ModelFileError("array 'values' holds a value so large that sums could overflow")
    nodes = (int(first_node[-1]),)
    arrays = {name: reader.take(name, dtype, nodes) for name, dtype in NODE_ARRAYS.items()}
    arrays["sets"] = reader.take("sets", np.uint8, (None, SET_BYTES))
    return Trees.copied_from({**arrays, "first_node": first_node, "values": values})
