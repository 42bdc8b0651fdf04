"""The `manyleaf` command. A run imports only the command that it names, to start quickly."""

import atexit
import gc
import sys
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, NoReturn

import typer

from manyleaf import __version__
from manyleaf.errors import ManyleafError
from manyleaf.tables.messages import printable

# Each is a function in the module of its own name.
COMMANDS = (
    "serve",
    "worker",
    "train",
    "predict",
    "explain",
    "inspect",
    "import",
    "export",
    "models",
    "promote",
    "backup",
    "move",
)
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> NoReturn:
    # A name that the terminal cannot encode must not fail a finished run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = sys.argv[1:] or ["--help"]
    if arguments[0] not in ("serve", "worker"):
        # Searching modules for cycles, as they load and at exit, is a third of a short run.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        sys.exit(_app(arguments[0])(arguments, prog_name="manyleaf", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message().replace("Value error, ", ""), error.exit_code)
    except ManyleafError as error:
        _fail(_naming_flags(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; use fewer rows, columns or trees")


def _app(first_word: str) -> typer.Typer:
    app = typer.Typer(
        help="Train and serve gradient-boosted trees that predict several targets at once.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=_global_options,
    )
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        own = f"{name}_" if iskeyword(name) else name
        app.command(name)(getattr(import_module(f"{__name__}.{own}"), own))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"manyleaf {__version__}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def _naming_flags(error: ManyleafError) -> str:
    from manyleaf.tables.context import naming_setting
    from manyleaf.tables.limits import LimitError

    if isinstance(error, LimitError):
        return naming_setting(error, f"--{error.limit.replace('_', '-')}")
    return str(error)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
    sys.exit(status)
