"""What the command line and the service add to a reader's error."""

from collections.abc import Iterator
from contextlib import contextmanager

from manyleaf.errors import InputError
from manyleaf.tables.limits import LimitError


@contextmanager
def in_validation_set() -> Iterator[None]:
    """With two tables, a row number alone does not say where the fault is."""
    try:
        yield
    except InputError as error:
        error.args = (f"the validation set: {error}",)
        raise


def naming_setting(error: LimitError, setting: str) -> str:
    """The message, with the flag or variable that raises the limit."""
    return str(error).replace(f"raise {error.limit}", f"raise {setting}")
