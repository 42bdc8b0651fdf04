"""The matrix's lines that move a model in or out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import manyleaf
from benchmarks.conversion import to_onnx, to_xgboost
from benchmarks.matrix_data import generate
from benchmarks.matrix_rig import SIZES, Call, Cell, Rig, seconds

TITLE = "Models in and out"
_TREES, _TRAINING_ROWS = (5, 200, 2000), 8000
METHOD = (
    f"{', '.join(f'{trees:,}' for trees in _TREES)} trees of depth 6. Saving, loading and the JSON "
    "dump are beside XGBoost's of the same trees, imports beside treelite's, and ONNX beside "
    "onnx's helpers. The command's baseline adds a new process that imports the peer. The "
    "service's adds a route that syncs the file to disk, or sends it back; the client's "
    "save also loads what it sent, as the service does."
)
_INTERFACES = {
    "save": ("python", "http", "client"),
    "load": ("python", "http", "client"),
    "import-xgboost": ("python", "cli", "http"),
    "import-lightgbm": ("python", "cli", "http"),
    "export-onnx": ("python", "cli"),
    "export-json": ("python", "cli"),
}


# By interface: our call, and what the baseline does beside the peer's own.
type _Calls = dict[str, tuple[Call, Call | None]]


@dataclass(frozen=True)
class _Line:
    peer: str
    peer_call: Call
    calls: _Calls


def cells(rig: Rig) -> Iterator[Cell]:
    picked = [
        (name, own) for name, all_ in _INTERFACES.items() for own in all_ if rig.picks(name, own)
    ]
    for size, trees in zip(SIZES, _TREES, strict=True) if picked else ():
        lines = _lines(rig, trees)
        peers = {name: seconds(lines[name].peer_call, True) for name in dict(picked)}
        for name, interface in picked:
            ours, carrier = lines[name].calls[interface]
            baseline = seconds(carrier, True) if carrier else 0
            # A download is of a file that has been saved before.
            baseline += 0 if (name, interface) == ("save", "http") else peers[name]
            yield Cell(name, interface, size, seconds(ours, True), lines[name].peer, baseline)


def _lines(rig: Rig, trees: int) -> dict[str, _Line]:
    import lightgbm
    import treelite
    import xgboost

    sample = generate("numbers", _TRAINING_ROWS, rig.options.seed)
    X, Y, name = sample.in_python(), sample.Y, rig.name()
    model = manyleaf.ManyleafRegressor(preset="plain", n_estimators=trees).fit(X, Y).model_
    booster = xgboost.Booster(model_file=to_xgboost(model))
    own_file, peer_file = (
        rig.file("manyleaf", model.to_bytes()),
        rig.file("ubj", booster.save_raw()),
    )
    params = {"max_depth": 6, "num_leaves": 64, "verbose": -1}
    text = lightgbm.train(params, lightgbm.Dataset(X, Y[:, 0].copy()), trees).model_to_string()
    rig.client.publish(name, model)

    def uploads(ours: Path, theirs: Path) -> tuple[Call, Call]:
        return (
            rig.request(rig.server, f"/models/{rig.name()}/versions", ours.read_bytes()),
            rig.request(rig.baseline, "/file", theirs.read_bytes()),
        )

    def importing(path: Path, load: Call) -> _Line:
        command = rig.command("import", path, "--out", rig.file("manyleaf"))
        calls: _Calls = {
            "python": (partial(manyleaf.import_models, path), None),
            "cli": (command, rig.script("start", "treelite")),
            "http": uploads(path, path),
        }
        return _Line("treelite", load, calls)

    def exporting(suffix: str, peer: str, peer_call: Call) -> _Line:
        out = rig.file(suffix)
        command = rig.command("export", own_file, "--out", out)
        calls: _Calls = {
            "python": (partial(getattr(model, f"to_{suffix}"), out), None),
            "cli": (command, rig.script("start", f"xgboost,{peer}")),
        }
        return _Line(peer, peer_call, calls)

    upload, store = uploads(own_file, peer_file)
    store()
    download = rig.request(rig.server, f"/models/{name}/versions/1/file", None)
    peer_load = partial(xgboost.Booster, model_file=peer_file)
    http, text_file = rig.baseline.client, rig.file("txt", text.encode())
    saving: _Calls = {
        "python": (partial(model.save, rig.file("manyleaf")), None),
        "http": (download, rig.request(rig.baseline, "/file", None)),
        "client": (
            partial(rig.client.publish, rig.name(), model),
            lambda: (http.post("/file", content=peer_file.read_bytes()), peer_load()),
        ),
    }
    loading: _Calls = {
        "python": (partial(manyleaf.load, own_file), None),
        "http": (upload, store),
        "client": (partial(rig.client.download, name), partial(http.get, "/file")),
    }
    graph, dump = rig.file("onnx"), rig.file("json")
    return {
        "save": _Line("xgboost", partial(booster.save_model, rig.file("ubj")), saving),
        "load": _Line("xgboost", peer_load, loading),
        "import-xgboost": importing(
            peer_file, partial(treelite.frontend.load_xgboost_model, peer_file)
        ),
        "import-lightgbm": importing(
            text_file, partial(treelite.frontend.load_lightgbm_model, text_file)
        ),
        "export-onnx": exporting("onnx", "onnx", lambda: graph.write_bytes(to_onnx(model))),
        "export-json": exporting(
            "json",
            "xgboost",
            partial(booster.dump_model, dump, with_stats=True, dump_format="json"),
        ),
    }
