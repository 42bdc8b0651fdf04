"""Every feature through every interface at three sizes, each beside a peer or a baseline."""

import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks import matrix_answers, matrix_models, matrix_training
from benchmarks.matrix_rig import SIZES, Cell, Rig
from benchmarks.options import Options
from benchmarks.report import Table, duration

_HEADINGS = {
    "python": "Python",
    "cli": "CLI",
    "train": "/train",
    "predict": "HTTP",
    "http": "HTTP",
    "v2": "V2",
    "client": "Client",
}
_LEAST_SHOWN = 5
# Ten times the work, and a margin for data that outgrows the caches.
_MOST_GROWTH = 15


def run(options: Options) -> None:
    everything: list[Cell] = []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(options, Path(folder), stack)
        for part in (matrix_training, matrix_answers, matrix_models):
            cells = [_logged(cell) for cell in part.cells(rig)]
            _print_part(part.TITLE, part.METHOD, cells)
            everything += cells
    _print_worst(everything)
    _print_growth(everything)


def _logged(cell: Cell) -> Cell:
    print(*_in_full(cell), file=sys.stderr, flush=True)
    return cell


def _in_full(cell: Cell) -> list[str]:
    baseline = f"{cell.baseline}, {duration(cell.baseline_seconds)}"
    line = f"{cell.feature}:{cell.interface}"
    return [line, cell.size, duration(cell.seconds), baseline, _ratio(cell)]


def _ratio(cell: Cell) -> str:
    return f"{cell.ratio:.{2 if cell.ratio < 1 else 1 if cell.ratio < 10 else 0}f}"


def _by_line(cells: list[Cell]) -> dict[tuple[str, str], list[Cell]]:
    lines = defaultdict(list)
    for cell in cells:
        lines[cell.feature, cell.interface].append(cell)
    return lines


def _print_part(title: str, method: str, cells: list[Cell]) -> None:
    lines = _by_line(cells)
    interfaces = [own for own in _HEADINGS if any(cell.interface == own for cell in cells)]
    key = f"A cell has the usual size's time, then how many times faster: {' / '.join(SIZES)}."
    table = Table(
        title, f"{method} {key}", ["Line", *map(_HEADINGS.__getitem__, interfaces), "Peer"]
    )
    for feature in dict.fromkeys(cell.feature for cell in cells):
        own = [lines.get((feature, interface), []) for interface in interfaces]
        peers = dict.fromkeys(cell.baseline for line in own for cell in line)
        table.add(feature, *map(_summary, own), ", ".join(peers))


def _summary(line: list[Cell]) -> str:
    ratios = (f"**{_ratio(cell)}**" if cell.ratio < 1 else _ratio(cell) for cell in line)
    return f"{duration(line[1].seconds)}: {' / '.join(ratios)}" if line else ""


def _print_worst(cells: list[Cell]) -> None:
    slower = sum(cell.ratio < 1 for cell in cells)
    method = f"{slower} of {len(cells)} timings are slower than their baseline."
    table = Table("The worst ratios", method, ["Line", "Size", "manyleaf", "Baseline", "Ratio"])
    for cell in sorted(cells, key=lambda own: own.ratio)[: max(slower, _LEAST_SHOWN)]:
        table.add(*_in_full(cell))


def _print_growth(cells: list[Cell]) -> None:
    growth = {
        name: large.seconds / usual.seconds for name, (_, usual, large) in _by_line(cells).items()
    }
    steep = sum(own > _MOST_GROWTH for own in growth.values())
    method = f"For ten times the usual size, {steep} lines take over {_MOST_GROWTH} times as long."
    table = Table("The steepest growth", method, ["Line", "Times as long"])
    for name in sorted(growth, key=growth.__getitem__, reverse=True)[: max(steep, _LEAST_SHOWN)]:
        table.add(":".join(name), f"{growth[name]:.1f}")
