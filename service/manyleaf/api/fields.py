"""Query strings and forms, whose fields are all text, to the requests that they spell."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_origin
from urllib.parse import parse_qsl

from pydantic import BaseModel

from manyleaf.api.decoding import parse_json
from manyleaf.api.problems import Refusal, validated

JSON_FIELDS = ("params", "kinds", "cell_weight_columns")


def parse_query[Fields: BaseModel](model: type[Fields], query: bytes) -> Fields:
    given: dict[str, list[str]] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        given.setdefault(name, []).append(value)
    return parse_fields(model, given)


def parse_fields[Fields: BaseModel](model: type[Fields], given: Mapping[str, list[str]]) -> Fields:
    """Text fields, in which a list is a repeated name and an object is JSON."""
    fields: dict[str, Any] = {}
    for name, values in given.items():
        field = model.model_fields.get(name)
        if field is None or _is_list([field.annotation, *get_args(field.annotation)]):
            fields[name] = values
        elif len(values) > 1:
            raise Refusal(422, f"{name}: it is given {len(values)} times; keep one", field=name)
        else:
            fields[name] = parse_json(values[0], name) if name in JSON_FIELDS else values[0]
    return validated(model, fields)


def _is_list(annotations: Iterable[Any]) -> bool:
    return any(get_origin(annotation) is list for annotation in annotations)
