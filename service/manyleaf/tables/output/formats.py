"""The formats that predictions are written in. This module imports nothing heavy."""

from typing import Literal

Format = Literal["csv", "tsv", "json", "jsonl", "parquet", "arrow", "arrow-stream", "npy"]

SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".npy": "npy",
}
