"""Matplotlib figures of a Model or a fitted estimator. Each function returns its Figure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from manyleaf import inspection
from manyleaf.extras import import_extra
from manyleaf.model.model import model_of
from manyleaf.tables.names import positions_among

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_pyplot = import_extra("matplotlib.pyplot", "plot", "plotting")

MOST_PANELS = 12
_GREEN, _GREY = "#1d7a50", "#aab3ac"
_LONGEST_LABEL, _MOST_TICKS = 32, 40


def learning_curves(model: Any, outputs: Sequence[str] | None = None) -> Figure:
    """A panel for each output; by default for the first 12."""
    model = model_of(model)
    curves = model.curves
    with _as_plain_text():
        figure, panels = _panels(model.schema.outputs, outputs)
        for at, axes in panels.items():
            axes.plot(curves.rounds, curves.training[:, at], color=_GREY, label="training")
            if curves.validation is not None:
                axes.plot(curves.rounds, curves.validation[:, at], color=_GREEN, label="held out")
        figure.axes[0].legend(frameon=False)
        figure.supxlabel("round")
        figure.supylabel(model.report.metric)
    return figure


def importance(model: Any, X: Any = None, Y: Any = None, top: int = 25, **options: Any) -> Figure:
    """A heat map of each feature's share of each output, from `inspection.importance`."""
    table = inspection.importance(model, X, Y, **options)
    shown = table.model_copy(update={"values": table.shares()})
    kept = positions_among(shown.top(top).features, table.features, "feature")
    size = min(4 + 0.4 * len(table.outputs), 16), 2 + 0.25 * len(kept)
    with _as_plain_text():
        figure = _figure(*size)
        axes = figure.add_subplot()
        image = axes.imshow(shown.values[kept], cmap="Greens", vmin=0, aspect="auto")
        _name_ticks(axes.xaxis, table.outputs, rotation=90)
        _name_ticks(axes.yaxis, [table.features[at] for at in kept])
        figure.colorbar(image, label=f"share by {table.by}")
    return figure


def partial_dependence(
    model: Any, X: Any, feature: str, outputs: Sequence[str] | None = None, **options: Any
) -> Figure:
    found = inspection.partial_dependence(model, X, feature, **options)
    is_numeric = found.kind == "number"
    with _as_plain_text():
        figure, panels = _panels(found.outputs, outputs)
        for at, axes in panels.items():
            places = np.array(found.points) if is_numeric else np.arange(len(found.points))
            style = "o" if found.kind in ("category", "boolean") else ".-"
            axes.plot(places, found.values[:, at], style, color=_GREEN)
            if not is_numeric:
                _name_ticks(axes.xaxis, list(map(str, found.points)), rotation=90)
        figure.supxlabel(feature)
        figure.supylabel("mean prediction")
    return figure


def tree(model: Any, number: int = 1, max_depth: int = inspection.tree.DEPTH) -> Figure:
    """Yes goes up. Each row on the right is a leaf's vector, coloured within each output."""
    found = inspection.describe_tree(model, number, max_depth)
    nodes, width = found.nodes, min(1 + 0.5 * len(found.outputs), 6)
    vectors = np.array([node.values for node in nodes if node.values is not None])
    levels = max(1, *(node.depth for node in nodes))
    size = 2.2 * levels + width, 1.5 + 0.3 * len(vectors)
    with _as_plain_text():
        figure = _figure(*size)
        left, right = figure.subplots(1, 2, sharey=True, width_ratios=[2.2 * levels, width])
        for node in nodes:
            parent = nodes[node.parent or 0]
            across = [parent.depth, parent.depth, node.depth if node.question else levels]
            down = [parent.place, node.place, node.place]
            left.plot(across, down, color=_GREY, linewidth=0.7 + 5 * node.share)
            if node.question:
                box = {"facecolor": "white", "edgecolor": _GREY}
                text = _short(node.question)
                left.text(node.depth, node.place, text, size=8, ha="center", va="center", bbox=box)
        left.set(xlim=(-0.6, levels))
        left.set_axis_off()
        reach = abs(vectors).max(axis=0)
        right.imshow(
            vectors / np.where(reach, reach, 1), "RdBu_r", vmin=-1.3, vmax=1.3, aspect="auto"
        )
        for (row, output), value in np.ndenumerate(vectors) if len(found.outputs) <= 8 else ():
            right.text(output, row, f"{value:+.2g}", size=7, ha="center", va="center")
        _name_ticks(right.xaxis, found.outputs, rotation=90)
        right.set(yticks=[])
    return figure


@contextmanager
def _as_plain_text() -> Iterator[None]:
    """A name with two dollar signs would otherwise be set as a formula."""
    with _pyplot.rc_context({"text.parse_math": False, "text.usetex": False}):
        yield


def _figure(width: float, height: float) -> Figure:
    figure: Figure = _pyplot.figure(figsize=(width, height), layout="constrained")
    return figure


def _panels(names: Sequence[str], chosen: Sequence[str] | None) -> tuple[Figure, dict[int, Axes]]:
    places = positions_among(names[:MOST_PANELS] if chosen is None else chosen, names, "output")
    columns = min(len(places), 4)
    rows = -(-len(places) // columns)
    figure = _figure(1 + 3 * columns, 0.8 + 2.3 * rows)
    panels = {at: figure.add_subplot(rows, columns, n) for n, at in enumerate(places, 1)}
    for at, axes in panels.items():
        axes.set_title(_short(names[at]), size=10)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _name_ticks(axis: Any, names: Sequence[str], rotation: int = 0) -> None:
    places = range(0, len(names), len(names) // _MOST_TICKS + 1)
    labels = [_short(names[at]) for at in places]
    axis.set_ticks(places, labels, size=8, rotation=rotation, parse_math=False)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
