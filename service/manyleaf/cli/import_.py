"""manyleaf import"""

from pathlib import Path
from typing import Annotated

import typer

from manyleaf.cli.flags import names
from manyleaf.cli.remote import ModelDestination, ModelName, Url, check_model_destination, connect
from manyleaf.tables.messages import count, printable, show_some


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="LightGBM's text files, or XGBoost's .json or .ubj.", metavar="FILE..."
        ),
    ],
    out: ModelDestination = None,
    targets: Annotated[
        list[str] | None,
        typer.Option(help="The targets' names; by default, those of the files.", metavar="A,B"),
    ] = None,
    missing: Annotated[
        float | None, typer.Option(help="The number that XGBoost was given as missing.")
    ] = None,
    category_columns: Annotated[
        list[str] | None,
        typer.Option(help="LightGBM's columns of pandas' category type.", metavar="A,B"),
    ] = None,
    url: Url = None,
    model: ModelName = None,
) -> None:
    """Make one model of one or more of XGBoost's or LightGBM's."""
    check_model_destination(out, url, model)

    from manyleaf import import_models

    merged = import_models(
        files,
        names(targets) if targets else None,
        missing=missing,
        category_columns=names(category_columns) if category_columns else None,
    )
    sizes = count(merged.n_trees, "tree"), count(len(merged.schema.features), "feature")
    lines = [f"Imported {' on '.join(sizes)}, for {show_some(merged.schema.outputs)}"]
    lines += [f"Note: {finding}" for finding in merged.report.findings]
    if out is not None:
        merged.save(out)
        lines.append(f"Saved: {out}")
    if model is not None:
        with connect(url) as client:
            added = client.publish(model, merged)
        lines.append(f"Published: {model}@{added.version}; {added.live_reason}")
    print(*map(printable, lines), sep="\n")
