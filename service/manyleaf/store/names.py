"""The names that users give to models and aliases. None of them ever becomes a path."""

import re
import reprlib

from manyleaf.errors import InputError

CURRENT = "current"
MODEL_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
# An alias starts with a letter, so that it cannot be taken for a version number.
ALIAS = r"[A-Za-z][A-Za-z0-9._-]{0,63}"


def check_model_name(name: str) -> str:
    return _check(name, MODEL_NAME, "a model name", "a letter or digit")


def check_alias(alias: str) -> str:
    return _check(alias, ALIAS, "an alias", "a letter")


def _check(text: str, pattern: str, noun: str, first: str) -> str:
    if not re.fullmatch(pattern, text):
        raise InputError(
            f"{reprlib.repr(text)} cannot be {noun}; use up to 64 ASCII letters, digits, "
            f'".", "_" and "-", starting with {first}'
        )
    return text
