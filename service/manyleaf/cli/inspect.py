"""manyleaf inspect"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from manyleaf.cli.flags import READING_FLAGS, names, parse, with_flags
from manyleaf.cli.paths import rereadable, tidy_on_termination
from manyleaf.cli.remote import ModelSource, Url, model_from
from manyleaf.errors import InputError
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import printable
from manyleaf.tables.options import ReadOptions

if TYPE_CHECKING:
    from manyleaf.inspection import Dependence, Importance, Tree

_TITLES = {"gain": "gain", "shap": "mean |SHAP|", "permutation": "the error added by shuffling"}


@with_flags(READING_FLAGS)
def inspect(
    source: ModelSource,
    file: Annotated[
        Path | None,
        typer.Argument(help="A table to measure importance and dependence on.", metavar="[FILE]"),
    ] = None,
    top: Annotated[int, typer.Option(help="Features listed for each output.", min=1)] = 5,
    dependence: Annotated[
        list[str] | None,
        typer.Option(help="Features whose partial dependence on FILE is shown.", metavar="A,B"),
    ] = None,
    tree: Annotated[int | None, typer.Option(help="Show this tree alone; the first is 1.")] = None,
    depth: Annotated[int, typer.Option(help="The tree's levels to show.")] = 4,
    as_json: Annotated[bool, typer.Option("--json", help="Print whole tables as JSON.")] = False,
    url: Url = None,
    **flags: Any,
) -> None:
    """Print a model's scores and each output's most important features, or one of its trees."""
    options, limits = parse(ReadOptions, flags), parse(Limits, flags)
    if dependence and file is None:
        raise InputError("--dependence needs rows to average over; give a FILE after the model")

    from manyleaf.cli.summary import summary
    from manyleaf.inspection import describe_tree, effects
    from manyleaf.inspection.survey import Survey, survey

    model = model_from(source, url)
    if tree is not None:
        found = describe_tree(model, tree, depth)
        lines = [found.model_dump_json()] if as_json else map(printable, _tree_lines(found))
        print(*lines, sep="\n")
        return
    if file is None:
        seen = Survey(rows=0, importance=[effects.by_gain(model)], dependence=[])
    else:
        with tidy_on_termination(), rereadable(file) as path:
            chosen = names(dependence or []) if dependence or not as_json else None
            seen = survey(model, path, options, limits, chosen, effects.ROWS)
    if as_json:
        print(seen.model_dump_json())
        return
    tables = (line for table in seen.importance for line in _importance_lines(table, top))
    curves = (line for own in seen.dependence for line in _dependence_lines(own))
    print(
        *map(printable, [*summary(model, model.report.rows), *tables, *curves, *seen.findings]),
        sep="\n",
    )


def _importance_lines(table: Importance, top: int) -> Iterator[str]:
    yield f"Each output's features, by their share of {_TITLES[table.by]}:"
    width = max(map(len, table.outputs))
    for output, shares in zip(table.outputs, table.shares().T, strict=True):
        largest = (at for at in (-shares).argsort(kind="stable")[:top] if shares[at])
        listed = ", ".join(f"{table.features[at]} {shares[at]:.0%}" for at in largest)
        yield f"  {output:{width}}  {listed or 'none'}"


def _dependence_lines(found: Dependence) -> Iterator[str]:
    yield f"The mean prediction with {found.feature} set to each value:"
    rows = [[found.feature, *found.outputs]] + [
        [f"{point:.6g}" if isinstance(point, float) else str(point), *(f"{v:.6g}" for v in values)]
        for point, values in zip(found.points, found.values, strict=True)
    ]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    yield from ("".join(map(str.rjust, row, widths, strict=True)) for row in rows)


def _tree_lines(tree: Tree) -> Iterator[str]:
    yield f"Tree {tree.number:,} of {tree.trees:,}, from round {tree.round:,}"
    yield f"Its leaves add to: {', '.join(tree.outputs)}"
    for position, node in enumerate(tree.nodes):
        answer = "" if node.parent is None else "yes: " if node.parent + 1 == position else "no: "
        text = f"{node.question}?"
        if node.values is not None:
            merged = f", the mean of {node.leaves:,} leaves" if node.leaves > 1 else ""
            text = f"[{', '.join(f'{value:+.3g}' for value in node.values)}]{merged}"
        yield f"{'  ' * node.depth}{answer}{text}  ({node.share:.1%} of the rows)"
