"""One small table, with a category, and the same table in each format."""

import gzip
import io

import numpy as np
import polars as pl

from tests.store.samples import QUICK

PRICES = {"007": 10.0, "plain": 20.0, "=1+1": 30.0, "smörgås": 40.0}


def sales(rows=200, seed=0):
    random = np.random.default_rng(seed)
    kind, size = random.choice(list(PRICES), rows), random.normal(size=rows).round(3)
    frame = pl.DataFrame({"id": [f"r{i:04}" for i in range(rows)], "kind": kind, "size": size})
    return frame.with_columns(price=pl.col("kind").replace_strict(PRICES), load=pl.col("size") * 2)


def _written(write):
    def to_bytes(frame):
        write(frame, stream := io.BytesIO())
        return stream.getvalue()

    return to_bytes


csv = _written(pl.DataFrame.write_csv)
WRITERS = {
    "csv": csv,
    "tsv": lambda frame: frame.write_csv(separator="\t").encode(),
    "windows": lambda frame: frame.write_csv(
        separator=";", decimal_comma=True, line_terminator="\r\n"
    ).encode("cp1252"),
    "csv.gz": lambda frame: gzip.compress(csv(frame)),
    "parquet": _written(pl.DataFrame.write_parquet),
    "arrow": _written(pl.DataFrame.write_ipc),
    "arrow stream": _written(pl.DataFrame.write_ipc_stream),
    "xlsx": _written(pl.DataFrame.write_excel),
    "jsonl": _written(pl.DataFrame.write_ndjson),
    "json": _written(pl.DataFrame.write_json),
    "json.gz": lambda frame: gzip.compress(frame.write_json().encode()),
}
TARGETS = ["price", "load"]
PARAMS = QUICK | {"n_estimators": 60, "min_samples_leaf": 5}
