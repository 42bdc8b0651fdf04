"""What trees split on: each input as it is, and what follows from some of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import pointer
from manyleaf.core.library import ffi, lib

# In the order of their numbers, in C and in a model's file.
ColumnKind = Literal[
    "number",
    "category",
    "lookup",
    "time_of_day",
    "weekday",
    "day_of_month",
    "month",
    "day_of_year",
    "by_row",
    "truncated_code",
    "float32_code",
]
_KINDS: tuple[ColumnKind, ...] = get_args(ColumnKind)
SET_KINDS: tuple[ColumnKind, ...] = ("category", "truncated_code", "float32_code")
# A set has a bit for each code that has a bin.
MAX_SET_CATEGORIES: int = lib.ML_MAX_EDGES + 1

COLUMN_ARRAYS: dict[str, type[np.generic]] = {
    "column_input": np.int32,
    "column_kind": np.uint8,
    "table_start": np.int64,
    "tables": np.float32,
}


class Column(NamedTuple):
    input: int
    kind: ColumnKind = "number"
    table: NDArray[np.floating[Any]] | tuple[()] = ()

    def key(self) -> tuple[int, str, bytes]:
        return self.input, self.kind, np.array(self.table, np.float32).tobytes()


def kind_code(kind: ColumnKind) -> int:
    return _KINDS.index(kind)


class Columns:
    """The COLUMN_ARRAYS, which docs/model-format.md describes. C checks their indices."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays = {name: np.array(arrays[name], dtype) for name, dtype in COLUMN_ARRAYS.items()}

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        inputs, kinds, tables = zip(*columns, strict=True)
        arrays = {
            "column_input": np.array(inputs),
            "column_kind": np.array(list(map(kind_code, kinds))),
            "table_start": np.cumsum([0, *map(len, tables)]),
            "tables": np.concatenate([np.empty(0, np.float32), *filter(len, tables)]),
        }
        return cls(arrays)

    @classmethod
    def numbers(cls, count: int) -> Self:
        arrays = np.arange(count), np.full(count, kind_code("number")), np.zeros(count + 1), ()
        return cls(dict(zip(COLUMN_ARRAYS, map(np.asarray, arrays), strict=True)))

    def __len__(self) -> int:
        return len(self.arrays["column_input"])

    def __getitem__(self, index: int) -> Column:
        inputs, codes, starts, tables = self.arrays.values()
        table = tables[starts[index] : starts[index + 1]]
        return Column(int(inputs[index]), _KINDS[codes[index]], table)

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self)))

    def is_kind(self, *kinds: ColumnKind) -> NDArray[np.bool_]:
        return np.isin(self.arrays["column_kind"], list(map(kind_code, kinds)))

    def as_struct(self) -> Any:
        """An ml_columns that lasts as long as this object."""
        count, table_size = len(self), len(self.arrays["tables"])
        lengths = count, count, count + 1, table_size
        pointers = [
            pointer(self.arrays[name], dtype, (length,))
            for (name, dtype), length in zip(COLUMN_ARRAYS.items(), lengths, strict=True)
        ]
        return ffi.new("ml_columns *", (count, *pointers, table_size))
