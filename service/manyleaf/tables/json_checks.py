"""What JSON parsers let through: a key that an object repeats, and deep nesting.

A parser keeps one of a repeated key's values without a word. Finding the repeat takes a slow
parse, so two counts come first, and either can rule it out.
"""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Any

import orjson

from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import error_at, show
from manyleaf.tables.schema import first_repeated

_CONTAINERS = {list, dict}
# An object, its rows, and a row.
_USUAL_DEPTH = 3


def check_json(text: bytes, document: Any, rows: list[Any], max_depth: int) -> None:
    """`document` is the parsed text: the list `rows`, or an object that holds it as "rows".

    The caller refuses rows that are not all arrays or all objects.
    """
    # Each key has a colon and each array a bracket. When flat rows and their wrapper account for
    # all that the text has, nothing was dropped and nothing is nested.
    colons, brackets = _count(text, b":"), _count(text, b"[")
    objects = bool(rows) and type(rows[0]) is dict
    try:
        keys = sum(map(len, rows)) if objects else 0
    except TypeError:
        return
    outer_keys = 0 if document is rows else len(document)
    flat = brackets == (1 if objects else 1 + len(rows))
    if flat and colons == keys + outer_keys and max_depth > _USUAL_DEPTH:
        return
    wrapper = [] if document is rows else document | {"rows": []}
    containers, outer_keys = _walk(wrapper, max_depth)
    if brackets + _count(text, b"{") != containers + len(rows) or max_depth < _USUAL_DEPTH:
        _walk(document, max_depth)
    if colons != keys + outer_keys and not _keeps_every_colon(text, colons, document):
        _check_keys(text)


def _count(text: bytes, mark: bytes) -> int:
    # replace skips from mark to mark with memchr, where count looks at each byte in turn.
    return len(text) - len(text.replace(mark, b""))


def _walk(document: Any, max_depth: int) -> tuple[int, int]:
    """Counts the containers and the keys, level by level down to the limit."""
    level: list[Any] = [document]
    containers = keys = 0
    for _ in range(max_depth):
        containers += len(level)
        keys += sum(len(value) for value in level if type(value) is dict)
        members: Iterable[Any] = (v.values() if type(v) is dict else v for v in level)
        level = [value for value in chain.from_iterable(members) if type(value) in _CONTAINERS]
        if not level:
            break
    else:
        Limits(max_json_depth=max_depth).check("max_json_depth", max_depth + 1, "the JSON has")
    return containers, keys


def _keeps_every_colon(text: bytes, colons: int, document: Any) -> bool:
    """Times have colons too. A key that was dropped takes at least one with it."""
    try:
        # An escaped colon would be written plainly, and make up for a lost one.
        return b"\\u003" not in text and _count(orjson.dumps(document), b":") == colons
    except orjson.JSONEncodeError:
        return False


class _Repeat(dict[str, Any]):
    key: str


def _check_keys(text: bytes) -> None:
    repeats: list[_Repeat] = []

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(value := dict(pairs)) == len(pairs):
            return value
        repeats.append(repeat := _Repeat(value))
        repeat.key = first_repeated([key for key, _ in pairs]) or ""
        return repeat

    document = json.loads(text, object_pairs_hook=to_object, parse_int=len, parse_float=len)
    if not repeats:
        return
    for index, row in enumerate(document if type(document) is list else document["rows"]):
        if isinstance(row, _Repeat):
            raise error_at(index, row.key, "the row has this key twice; keep one")
    raise InputError(f"the key {show(repeats[0].key)} appears twice in one object; keep one")
