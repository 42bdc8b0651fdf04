"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from manyleaf.errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}; install it with pip install '.[{extra}]' "
            "in manyleaf's source folder"
        ) from None
