"""manyleaf serve"""

from typing import Any, get_args

from pydantic import SecretStr, ValidationError

from manyleaf.api.limits import BodyLimits
from manyleaf.api.settings import Settings
from manyleaf.cli.flags import given, with_flags
from manyleaf.errors import InputError

# Flags show in process lists, so secrets have none.
_FLAGS = {
    name: field
    for name, field in Settings.model_fields.items()
    if SecretStr not in get_args(field.annotation) and name not in BodyLimits.model_fields
}


@with_flags(_FLAGS | BodyLimits.model_fields)
def serve(**flags: Any) -> None:
    """Run the HTTP service. Flags override the MANYLEAF_* variables."""
    from manyleaf.api import server

    server.serve(settings_from(flags))


def settings_from(flags: dict[str, Any]) -> Settings:
    try:
        return Settings(**given(Settings, flags))
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        cause = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"setting {name} (MANYLEAF_{name.upper()}): {cause}") from None
