"""manyleaf export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from manyleaf.cli.paths import check_destination
from manyleaf.cli.remote import ModelSource, Url, model_from
from manyleaf.errors import InputError


def export(
    source: ModelSource,
    out: Annotated[Path, typer.Option(help="A .onnx, .json or .manyleaf file.", metavar="FILE")],
    dtype: Annotated[
        Literal["float64", "float32"], typer.Option(help="The type of ONNX's numeric inputs.")
    ] = "float64",
    url: Url = None,
) -> None:
    """Write a model as ONNX, as readable JSON, or from a service to a file."""
    if (suffix := out.suffix.lower()) not in (".onnx", ".json", ".manyleaf"):
        raise InputError(f"--out {out}: end its name in .onnx, .json or .manyleaf")
    check_destination(out, Path(source))
    model = model_from(source, url)
    if suffix == ".onnx":
        model.to_onnx(out, dtype)
    else:
        (model.to_json if suffix == ".json" else model.save)(out)
