"""Gradient-boosted trees that predict many related targets at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from manyleaf.errors import CancelledError, ClusterError, InputError, ManyleafError, ModelFileError

if TYPE_CHECKING:
    from manyleaf.client import Client
    from manyleaf.estimators import ManyleafClassifier, ManyleafRegressor
    from manyleaf.model.imports.importing import (
        from_lightgbm,
        from_sklearn,
        from_xgboost,
        import_models,
    )
    from manyleaf.model.model import Model, load

__version__ = "0.2.0"

__all__ = [
    "CancelledError",
    "Client",
    "ClusterError",
    "InputError",
    "ManyleafClassifier",
    "ManyleafError",
    "ManyleafRegressor",
    "Model",
    "ModelFileError",
    "from_lightgbm",
    "from_sklearn",
    "from_xgboost",
    "import_models",
    "load",
]

# scikit-learn takes a second to import, which the server and the command line must not pay.
_LAZY = {
    "ManyleafClassifier": "manyleaf.estimators",
    "ManyleafRegressor": "manyleaf.estimators",
    "Model": "manyleaf.model.model",
    "load": "manyleaf.model.model",
    "Client": "manyleaf.client",
    **dict.fromkeys(
        ("from_lightgbm", "from_sklearn", "from_xgboost", "import_models"),
        "manyleaf.model.imports.importing",
    ),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'manyleaf' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
