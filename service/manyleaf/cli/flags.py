"""Flags made from the fields of pydantic models, so that every interface has the same options."""

import csv
import inspect
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import show
from manyleaf.tables.options import ReadOptions
from manyleaf.training.param_text import structure_of

type _Command = Callable[..., None]

# For the commands that read a table for a model.
READING_FLAGS = ReadOptions.model_fields | {
    name: field
    for name, field in Limits.model_fields.items()
    if name in ("max_bytes", "max_rows", "max_columns", "max_cells", "max_json_depth")
}


def with_flags(fields: Mapping[str, FieldInfo]) -> Callable[[_Command], _Command]:
    """Shows typer a flag for each field in place of **flags."""

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        declared = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        flags = [_flag(name, field) for name, field in fields.items()]
        command.__signature__ = signature.replace(parameters=declared + flags)  # type: ignore[attr-defined]
        return command

    return decorate


def given(model: type[BaseModel], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the model's flags that the user set."""
    values: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if (value := flags.get(name)) is None:
            continue
        container = get_origin(_value_type(field))
        if container is list:
            # A list of numbers may be JSON, where a name may well start with a bracket.
            is_json = _value_type(field) != list[str] and value[0].lstrip().startswith("[")
            value = structure_of(",".join(value), is_grouped=False) if is_json else names(value)
        elif container is dict:
            value = pairs(name, value)
        values[name] = value
    return values


def parse[Fields: BaseModel](model: type[Fields], flags: Mapping[str, Any]) -> Fields:
    try:
        return model.model_validate(given(model, flags))
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][0]).replace("_", "-")
        cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise InputError(f"--{flag}: {cause}, not {show(fault['input'])}") from None


def names(values: list[str]) -> list[str]:
    """Each value is a line of CSV, so a name that holds a comma can be quoted."""
    try:
        rows = list(csv.reader(values, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(f"{' '.join(values)} is not a list of names: {error}") from None
    return [name.strip() for row in rows for name in row if name.strip()]


def pairs(flag: str, values: list[str]) -> dict[str, str]:
    return dict(_pair(flag, entry) for entry in names(values))


def _pair(flag: str, entry: str) -> tuple[str, str]:
    name, equals, value = entry.rpartition("=")
    if not equals:
        raise InputError(f"--{flag}: {show(entry)} has no value; write it as name=value")
    return name.strip(), value.strip()


def _value_type(field: FieldInfo) -> Any:
    union = get_origin(field.annotation) in (Union, UnionType)
    members = get_args(field.annotation) if union else (field.annotation,)
    # The model checks the bounds, so that every interface words them alike.
    types = [
        get_args(t)[0] if get_origin(t) is Annotated else t for t in members if t is not NoneType
    ]
    return types[0] if len(types) == 1 else str


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    flag_type = _value_type(field)
    metavar = {list: "A,B", dict: "A=X,B=Y"}.get(get_origin(flag_type))
    if metavar:
        flag_type = list[str]
    default = "" if field.default is None or metavar else f"  [default: {field.default}]"
    option = typer.Option(help=f"{field.description}{default}", show_default=False, metavar=metavar)
    # None stands for a flag that was not given: a value the user sets wins over a preset.
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[flag_type | None, option],
    )
