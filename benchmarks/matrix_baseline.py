"""The least that a user would write around XGBoost and polars to do what manyleaf does.

It checks nothing. As a script it stands beside the command line, and matrix_app serves it.
"""

import importlib
import io
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
_TOP = 3
_READERS = {
    "csv": "read_csv",
    "csv.gz": "read_csv",
    "parquet": "read_parquet",
    "arrow": "read_ipc_stream",
    "json": "read_json",
    "jsonl": "read_ndjson",
    "xlsx": "read_excel",
}
_WRITERS = {
    "csv": "write_csv",
    "parquet": "write_parquet",
    "arrow": "write_ipc_stream",
    "json": "write_json",
    "jsonl": "write_ndjson",
    "xlsx": "write_excel",
}


def read(content: bytes, format_: str) -> Any:
    if format_ == "npy":
        return np.load(io.BytesIO(content))
    import polars as pl

    return getattr(pl, _READERS[format_])(io.BytesIO(content))


def written(table: Any, format_: str) -> bytes:
    stream = io.BytesIO()
    if format_ == "npy":
        np.save(stream, np.asarray(table))
    else:
        import polars as pl

        getattr(pl.DataFrame(table), _WRITERS[format_])(stream)
    return stream.getvalue()


def date_parts(values: Any) -> list[Array]:
    """The instant, weekday, day of the month, month and day of the year, as manyleaf derives."""
    days = np.asarray(values, "datetime64[D]")
    months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
    parts = days, days.view(np.int64) % 7, days - months, months - years, days - years
    return [part.view(np.int64) for part in parts]


class Encoder:
    """Named columns to a float32 matrix. A kind is "number", "date" or a list of categories."""

    def __init__(self, kinds: dict[str, Any]) -> None:
        self.kinds = kinds
        self._is_plain = all(kind == "number" for kind in kinds.values())
        self._codes = {
            name: {category: code for code, category in enumerate(kind)}
            for name, kind in kinds.items()
            if isinstance(kind, list)
        }

    def __call__(self, table: Any) -> Any:
        if not hasattr(table, "columns") and not isinstance(table, dict):
            return table
        if self._is_plain and hasattr(table, "to_numpy"):
            return np.asarray(table.to_numpy(), np.float32)
        columns = [own for name in self.kinds for own in self._columns(name, table[name])]
        return np.array(columns, np.float32).T

    def _columns(self, name: str, values: Any) -> list[Any]:
        if self.kinds[name] == "date":
            if str(getattr(values, "dtype", "")) == "String":
                values = values.str.to_date()
            return date_parts(values)
        if name not in self._codes:
            return [values.to_numpy() if hasattr(values, "to_numpy") else values]
        if hasattr(values, "replace_strict"):
            return [values.replace_strict(self._codes[name], default=None).to_numpy()]
        if hasattr(values, "cat"):
            return [values.cat.set_categories(self.kinds[name]).cat.codes]
        return [[self._codes[name].get(value) for value in values]]


class Served:
    def __init__(self, path: Path) -> None:
        import xgboost

        self.booster = xgboost.Booster(model_file=path)
        self.encode = Encoder(json.loads(self.booster.attr("kinds")))

    def predict(self, table: Any) -> Array:
        return np.asarray(self.booster.inplace_predict(self.encode(table), validate_features=False))

    def intervals(self, table: Any) -> Array:
        middle = self.predict(table)
        return np.hstack([middle, middle - 1, middle + 1])

    def shap_values(self, table: Any) -> Array:
        import xgboost

        rows = xgboost.DMatrix(self.encode(table))
        return np.asarray(self.booster.predict(rows, pred_contribs=True, validate_features=False))

    def explain(self, table: Any) -> dict[str, Array]:
        return leading(self.shap_values(table)[:, :, :-1])

    def drivers(self, table: Any) -> list[dict[str, Any]]:
        return as_objects(self.explain(table))

    def drift(self, table: Any) -> Array:
        return stability(table, self.predict(table))


def stability(X: Array, answers: Array) -> Array:
    """The PSI of each feature and output, against ten bins of a standard normal."""
    edges = np.array([-1.28, -0.84, -0.52, -0.25, 0, 0.25, 0.52, 0.84, 1.28])
    columns = np.hstack([X, answers]).T
    counts = np.array([np.bincount(edges.searchsorted(own), minlength=10) for own in columns])
    shares = (counts + 0.5) / (len(X) + 5)
    return np.asarray(((shares - 0.1) * np.log(shares / 0.1)).sum(axis=1))


def leading(values: Array) -> dict[str, Array]:
    """From (rows, outputs, features), a line for each row, output and leading feature."""
    features = np.argsort(-abs(values))[:, :, :_TOP]
    row, output, rank = np.indices(features.shape)
    found: dict[str, Any] = {"row": row, "output": output, "rank": rank, "feature": features}
    found["by"] = np.take_along_axis(values, features, 2)
    return {name: own.ravel() for name, own in found.items()}


def as_objects(lines: dict[str, Array]) -> list[dict[str, Any]]:
    columns = (own.tolist() for own in lines.values())
    return [dict(zip(lines, own, strict=True)) for own in zip(*columns, strict=True)]


def format_of(path: Path) -> str:
    return "".join(path.suffixes)[1:]


def _main(action: str, subject: str, *files: str) -> None:
    """`start MODULES FILE...` imports and reads. `METHOD MODEL FILE OUT` answers."""
    paths = list(map(Path, files))
    if "catboost" not in subject and "sklearn" not in subject:
        # The boosters import these if they are installed, which takes a second.
        sys.modules.update(dict.fromkeys(("sklearn", "pandas", "matplotlib")))  # type: ignore[arg-type]
    if action == "start":
        for module in subject.split(","):
            importlib.import_module(module)
        for path in paths:
            np.asarray(read(path.read_bytes(), format_of(path)))
    else:
        source, out = paths
        table = read(source.read_bytes(), format_of(source))
        out.write_bytes(written(getattr(Served(Path(subject)), action)(table), format_of(out)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
