"""NumPy's .npy files: a matrix, or records with named fields."""

import math
from collections.abc import Collection, Generator, Sequence
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from manyleaf.errors import InputError
from manyleaf.tables.cells import cells_from_array
from manyleaf.tables.imported import as_library_array
from manyleaf.tables.schema import default_names
from manyleaf.tables.sources.source import BATCH_CELLS, Request, Source, reading
from manyleaf.tables.sources.streams import Stream, open_binary
from manyleaf.tables.table import Cells, Table


class Npy(Source):
    format = "npy"
    origin = "typed"

    def __init__(self, stream: Stream, request: Request) -> None:
        super().__init__(stream, request)
        file = stream.seekable()
        # NumPy parses the header as a Python literal, which can fail in many ways.
        with reading(".npy", Exception), open_binary(file) as opened:
            version_1 = npy.read_magic(opened) == (1, 0)
            read_header = npy.read_array_header_1_0 if version_1 else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(opened)
            start = opened.tell()
            size = opened.seek(0, 2) - start
        fields = dtype.names or ()
        flat = all(dtype[name].kind != "V" for name in fields)
        if dtype.hasobject or not dtype.itemsize or not flat or len(shape) != (1 if fields else 2):
            raise InputError(
                f"the array has shape {shape} and type {dtype}; "
                "save numbers or text as rows x columns, or records with named fields"
            )
        if min(shape) < 0 or math.prod(shape) * dtype.itemsize != size:
            raise InputError(
                f"the .npy header says {shape} of {dtype}, but {size:,} bytes follow it; "
                "give the whole file"
            )
        request.limits.check_shape(shape[0], len(fields) or shape[1])
        content = (
            np.frombuffer(file, np.uint8) if isinstance(file, bytes) else np.memmap(file, mode="r")
        )
        self._array: NDArray[Any] = np.ndarray(
            shape, dtype, content, start, order="F" if fortran_order else "C"
        )
        self._schema = request.schema
        self.rows, self.named = shape[0], bool(fields)
        self.names = fields or default_names(shape[1])

    def batches(self, positions: Sequence[int], as_text: Collection[int]) -> Generator[Table]:
        step = max(1, BATCH_CELLS // max(1, len(self.names)))
        for start in range(0, max(1, len(self._array)), step):
            yield self._table(self._array[start : start + step])

    def whole(
        self, positions: Sequence[int], as_text: Collection[int], features: Sequence[int] = ()
    ) -> Table:
        return self._table(self._array)

    def _table(self, array: NDArray[Any]) -> Table:
        array = as_library_array(array, self._schema) if self._schema else array

        def read(position: int) -> Cells:
            name = self.names[position]
            column = array[name] if self.named else array[:, position]
            return cells_from_array(name, column.astype(column.dtype.newbyteorder("="), copy=False))

        return Table(self.names, len(array), read, self.named)
