"""The `manyleaf` command. Each command imports what it needs itself, so that --help is quick."""

import csv
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, Union, get_args, get_origin

import typer
from pydantic import SecretStr, ValidationError
from pydantic.fields import FieldInfo

from manyleaf.api.settings import Settings
from manyleaf.errors import InputError, ManyleafError
from manyleaf.tables.examples import Examples
from manyleaf.tables.messages import count, printable
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Task
from manyleaf.training.params import Params

if TYPE_CHECKING:
    from manyleaf.model.model import Model
    from manyleaf.training.progress import Progress

# Predictions are written in slices of about this many numbers, however many outputs there are.
_VALUES_PER_SLICE = 1 << 22
# Flags show in process lists, so secrets have none.
_SETTING_FLAGS = {
    name: field
    for name, field in Settings.model_fields.items()
    if SecretStr not in get_args(field.annotation)
}

_Command = Callable[..., None]

app = typer.Typer(
    help="Train and serve gradient-boosted trees that predict several targets at once.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

CsvFile = Annotated[
    Path, typer.Argument(help="A CSV file with a header, or - for standard input.", metavar="FILE")
]


def _data_option(name: str, metavar: str | None = None) -> Any:
    return typer.Option(help=DataOptions.model_fields[name].description, metavar=metavar)


def _with_flags(fields: dict[str, FieldInfo]) -> Callable[[_Command], _Command]:
    """Shows typer a flag for each of a pydantic model's fields in place of **flags."""

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        declared = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        flags = [_flag(name, field) for name, field in fields.items()]
        command.__signature__ = signature.replace(parameters=declared + flags)  # type: ignore[attr-defined]
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    union = get_origin(field.annotation) in (Union, UnionType)
    members = get_args(field.annotation) if union else (field.annotation,)
    # The model checks the bounds, so that every interface words them alike.
    types = [
        get_args(t)[0] if get_origin(t) is Annotated else t for t in members if t is not NoneType
    ]
    flag_type: Any = types[0] if len(types) == 1 else str
    default = "" if field.default is None else f"  [default: {field.default}]"
    option = typer.Option(help=f"{field.description}{default}", show_default=False)
    # None stands for a flag that was not given: a value the user sets wins over a preset.
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[flag_type | None, option],
    )


@app.command()
@_with_flags(_SETTING_FLAGS)
def serve(**flags: Any) -> None:
    """Run the HTTP service. Flags override the MANYLEAF_* variables."""
    from manyleaf.api import server

    try:
        settings = Settings(**_given(flags))
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        cause = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"setting {name} (MANYLEAF_{name.upper()}): {cause}") from None
    server.serve(settings)


@app.command()
@_with_flags(Params.model_fields)
def train(
    file: CsvFile,
    targets: Annotated[list[str], typer.Option(help="The columns to predict.", metavar="A,B")],
    out: Annotated[Path, typer.Option(help="Where to write the model.", metavar="M.manyleaf")],
    task: Annotated[Task | None, _data_option("task")] = None,
    features: Annotated[list[str] | None, _data_option("features", "A,B")] = None,
    ignore: Annotated[list[str] | None, _data_option("ignore", "A,B")] = None,
    weight_column: Annotated[str | None, _data_option("weight_column", "NAME")] = None,
    **flags: Any,
) -> None:
    """Train a model on a CSV file and print its held-out scores."""
    from manyleaf.tables.files import read_examples
    from manyleaf.training import train as training

    params = Params.parse(_given(flags))
    options = DataOptions(
        task=task,
        features=_names(features) if features else None,
        ignore=_names(ignore or []),
        weight_column=weight_column,
    )
    _check_destination(out)
    schema, examples = read_examples(_source(file), _names(targets), options)
    with _progress_bar() as on_progress:
        model = training.train(schema, examples, params, on_progress=on_progress)
    model.save(out)
    print(*map(printable, _summary(model, examples, options, out)), sep="\n")


@app.command()
def predict(
    model_file: Annotated[Path, typer.Argument(help="A saved model.", metavar="MODEL")],
    file: CsvFile,
) -> None:
    """Write a model's predictions for a CSV file to standard output, as CSV."""
    from manyleaf import load
    from manyleaf.tables.csv_output import header_line, prediction_lines
    from manyleaf.tables.files import read_matrix

    model = load(model_file)
    matrix = read_matrix(_source(file), model.schema).matrix
    step = _VALUES_PER_SLICE // len(model.schema.outputs)
    sys.stdout.buffer.write(header_line(model.schema))
    for start in range(0, len(matrix), step):
        predictions = model.predict_encoded(matrix[start : start + step])
        sys.stdout.buffer.write(prediction_lines(model.schema, predictions))
    sys.stdout.buffer.flush()


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _names(values: list[str]) -> list[str]:
    """Each value is a line of CSV, so a name that holds a comma can be quoted."""
    try:
        rows = list(csv.reader(values, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(f"{' '.join(values)} is not a list of names: {error}") from None
    return [name.strip() for row in rows for name in row if name.strip()]


def _source(file: Path) -> Path | bytes:
    return sys.stdin.buffer.read() if str(file) == "-" else file


def _check_destination(out: Path) -> None:
    """Finds before training what would otherwise fail, or destroy a file, after it."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; give a file name such as m.manyleaf")
    if out.exists() and out.suffix != ".manyleaf":
        raise InputError(f"--out {out} exists and is not a .manyleaf file; choose another name")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InputError(f"cannot write --out {out}: {out.parent} is not a writable folder")


@contextmanager
def _progress_bar() -> Iterator[Callable[["Progress"], None]]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
    )
    task = bar.add_task("", total=1)

    def on_progress(now: "Progress") -> None:
        text = f"{now.stage} round {now.round}, loss {now.training_loss:.4g}"
        if now.validation_loss is not None:
            text += f", held out {now.validation_loss:.4g}"
        bar.update(task, completed=now.fraction, description=text)
        # Started by the first round, so that an error before it stands alone.
        bar.start()
        if interrupts:
            raise KeyboardInterrupt

    # Ctrl-C waits for the end of a round: inside rich, it could leave the bar half started.
    interrupts: list[int] = []
    usual_handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield on_progress
        if interrupts:
            raise KeyboardInterrupt
        bar.update(task, completed=1)
    finally:
        signal.signal(signal.SIGINT, usual_handler)
        if bar.live.is_started:
            bar.stop()


def _summary(model: "Model", examples: Examples, options: DataOptions, out: Path) -> Iterator[str]:
    schema, report = model.schema, model.report
    yield f"Task: {schema.task}{'' if options.task else ' (inferred; --task overrides it)'}"
    shape = [
        (report.rows, "row"),
        (len(schema.features), "feature"),
        (len(schema.outputs), "output"),
    ]
    yield f"Data: {', '.join(count(number, noun) for number, noun in shape)}"
    if examples.notes.left_out:
        yield f"Left out: {', '.join(examples.notes.left_out)}"
    yield f"Rounds: {report.rounds:,}"
    if report.loss is None:
        yield "No rows were held out, so there are no scores."
    else:
        yield f"Held-out {report.metric} on {count(report.held_out_rows, 'row')}:"
        width = max(map(len, report.scores), default=0)
        for output, score in report.scores.items():
            yield f"  {output:{width}}  {score:.6g}"
        unit = " standard deviations" if report.metric == "rmse" else ""
        yield f"Mean over the targets: {report.loss:.6g}{unit}"
    yield f"Saved: {out}"


def main() -> NoReturn:
    # A name that the terminal cannot encode must not fail a finished run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="manyleaf", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message().replace("Value error, ", ""), error.exit_code)
    except ManyleafError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; use fewer rows, columns or trees")


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
