"""The JSON document of a model file. Anyone may have written it, so checking it must take time and
memory in proportion to its size."""

import reprlib
from functools import cache, partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import SchemaValidator, core_schema

from manyleaf.core.forest import LinkKind
from manyleaf.errors import ModelFileError
from manyleaf.model.report import Report
from manyleaf.tables.limits import MAX_OUTPUTS
from manyleaf.tables.schema import Schema

FORMAT_VERSION = 1

_MOST_ROUNDS = 10**7
# Each row's quantiles are sorted by insertion.
_MOST_SORTED = 100
# Each request's cells are compared with them.
_MOST_MARKERS = 1000
_Width = Annotated[int, Field(ge=1, le=MAX_OUTPUTS)]


class PartFields(BaseModel):
    model_config = ConfigDict(extra="forbid")

    trees: int = Field(ge=0, lt=2**31)
    first_round: int = Field(ge=0, le=_MOST_ROUNDS)
    width: _Width
    outputs: _Width
    mixes: bool
    sparse: bool
    averages: bool


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int
    table: Schema
    parts: list[PartFields] = Field(min_length=1)
    links: tuple[tuple[LinkKind, _Width], ...] = Field(max_length=MAX_OUTPUTS)
    report: Report


def read_document(given: dict[str, Any]) -> Document:
    version = given.get("format")
    if version != FORMAT_VERSION:
        raise ModelFileError(
            f"the file has format {reprlib.repr(version):.20}, and this release reads format "
            f"{FORMAT_VERSION}; upgrade manyleaf"
        )
    try:
        document: Document = _validator().validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(f"{step!s:.30}" for step in first["loc"])
        problem = first["msg"].removeprefix("Value error, ")
        raise ModelFileError(f"field {place or 'manyleaf':.80}: {problem:.200}") from None
    if any(kind == "sort" and size > _MOST_SORTED for kind, size in document.links):
        raise ModelFileError(f"field links: a sort covers over {_MOST_SORTED} outputs")
    if len(document.table.spelling.missing) > _MOST_MARKERS:
        raise ModelFileError(f"field table.spelling.missing: it has over {_MOST_MARKERS:,} markers")
    return document


@cache
def _validator() -> SchemaValidator:
    # Otherwise each nested model would bring the validator that its class already has.
    return SchemaValidator(_failing_fast(Document.__pydantic_core_schema__), _use_prebuilt=False)


def _failing_fast(node: Any) -> Any:
    """A core schema that stops at the first fault in each collection. pydantic would gather them
    all, each with a copy of the keys above it: 500 MB for a file of 100 kB."""
    if type(node) is list:
        return list(map(_failing_fast, node))
    if type(node) is not dict:
        return node
    node = {key: _failing_fast(value) for key, value in node.items()}
    if node.get("type") == "model-fields":
        check = partial(_with_known_keys, frozenset(node["fields"]))
        return core_schema.no_info_before_validator_function(check, node)
    return node | {"fail_fast": True} if node.get("type") in ("list", "tuple", "dict") else node


def _with_known_keys(known: frozenset[str], given: Any) -> Any:
    if type(given) is dict and not known.issuperset(given):
        raise ValueError(f"{min(given.keys() - known)!r:.40} is not part of the format")
    return given
