"""Imports go one way, as docs/architecture.md orders the layers."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "service/manyleaf"
LAYERS = [
    *("errors", "extras", "logs", "sklearn_errors"),
    *("core", "tables", "model", "training", "inspection", "plots", "estimators"),
    *("store", "jobs", "api", "progress_bar", "client", "__init__", "cli"),
]


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        names = [own.name for own in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{own.name}" for own in node.names]
        for package, layer, *_ in (f"{name}.__init__".split(".") for name in names):
            if package == "manyleaf":
                yield layer if any(PACKAGE.glob(f"{layer}*")) else "__init__"


def test_no_layer_imports_a_later_one():
    edges = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), layer)
        for path in PACKAGE.rglob("*.py")
        for layer in layers_imported_by(path)
    }
    assert ("tables", "core") in edges
    assert [(own, used) for own, used in edges if LAYERS.index(used) > LAYERS.index(own)] == []
