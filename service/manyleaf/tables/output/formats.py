"""The formats that predictions are written in. This module imports nothing heavy."""

from typing import Literal

FileFormat = Literal["csv", "tsv", "json", "jsonl", "parquet", "arrow", "npy"]
Format = FileFormat | Literal["arrow-stream"]

SUFFIXES: dict[str, FileFormat] = {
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
