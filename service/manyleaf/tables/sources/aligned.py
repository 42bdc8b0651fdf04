"""Text whose columns are parted by runs of spaces and tabs."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from manyleaf.tables.sources.layout import MARGIN_ROWS, Grid, holds_values, is_value, names_found
from manyleaf.tables.sources.records import GAPS, first_records
from manyleaf.tables.sources.source import Request

# The rest may be titles and notes.
_LEAST_SHARE = 0.6
_CELLS_JUDGED = 30
_TWO_NUMBERS = re.compile(r"[0-9.]  +[-+]?[0-9]").search


def find_gap(head: bytes, separator: str, request: Request) -> str | None:
    """The one of GAPS that parts the columns, if it does so more surely than `separator`."""
    wanted, skip = request.wanted, request.options.skip_rows or 0
    lines = list(filter(bytes.strip, head.split(b"\n", skip + 2 * MARGIN_ROWS)[skip:-1] or [head]))
    has_tab_runs = any(b"\t\t" in line for line in lines)
    if not has_tab_runs and not any(b" " in line for line in lines):
        return None
    has_runs = sum(b"  " in line.strip() for line in lines) >= _LEAST_SHARE * len(lines)
    # The usual file is settled by its header, unless tabs part only some of its columns.
    top = [] if has_runs or has_tab_runs else first_records(head, separator, skip, 1)
    if top and wanted and names_found(top[0], wanted) == len(wanted):
        return None
    plain = first_records(head, separator, skip)
    grids = {gap: first_records(head, gap, skip) for gap in GAPS}
    merits = {gap: _merit(grid, wanted) for gap, grid in grids.items() if _is_regular(grid)}
    if not plain or not merits:
        return None
    gap = max(merits, key=merits.__getitem__)
    names, plain_names = merits[gap][0], _names(plain, wanted)
    if names != plain_names:
        return gap if names > plain_names else None
    shows_values = _values(grids[gap]) > _values(plain)
    if _width(plain) == 1:
        return gap if not names and _is_several(plain, shows_values, request) else None
    if separator == "\t" and _has_doubled_tabs(plain, grids[gap]):
        return gap
    # Spaces beside a separator, or among words, are a cell's own.
    joined = sum(any(_TWO_NUMBERS(cell) for cell in row[:_CELLS_JUDGED]) for row in plain)
    return gap if shows_values and joined >= _LEAST_SHARE * (len(plain) - 1) > 0 else None


def with_whole_titles(grid: Grid) -> Grid:
    """Joins the words of each line that is not of the table's width and is not data."""
    width = _width(list(filter(None, grid)))
    return [
        row if width - 1 <= len(row) <= width or holds_values(row) else [" ".join(row)]
        for row in grid
    ]


def _is_several(plain: Grid, shows_values: bool, request: Request) -> bool:
    """Whether lines with no other separator are rows, rather than one column of names."""
    if (schema := request.schema) is None and request.wanted:
        # Training needs two columns.
        return True
    if schema and schema.spelling.separator == " ":
        return shows_values or len(schema.features) > 1
    if schema:
        return shows_values and len(schema.features) > 1
    return shows_values and not _values(plain) and len(plain[0][0].split()) > 1


def _has_doubled_tabs(plain: Grid, spaced: Grid) -> bool:
    widths, spaced_widths = ({len(r) for r in grid if holds_values(r)} for grid in (plain, spaced))
    return len(widths) > 1 and spaced_widths == {min(widths)}


def _merit(grid: Grid, wanted: Sequence[str]) -> tuple[int, int, int, int]:
    width = _width(grid)
    return _names(grid, wanted), sum(len(row) == width for row in grid), _values(grid), -width


def _is_regular(grid: Grid) -> bool:
    width, rows = _width(grid), grid[len(grid) // 2 :]
    return width > 1 and sum(len(row) == width for row in rows) >= _LEAST_SHARE * len(rows)


def _width(grid: Grid) -> int:
    """The commonest, among the rows that are least likely to be titles."""
    widths = Counter(map(len, grid[len(grid) // 2 :]))
    return max(widths, key=widths.__getitem__, default=0)


def _names(grid: Grid, wanted: Sequence[str]) -> int:
    """The most wanted names in a row that could be the header. Row names may have none."""
    width = _width(grid)
    rows = (row for row in grid[:MARGIN_ROWS] if width - 1 <= len(row) <= width + 1)
    return max((names_found(row, wanted) for row in rows), default=0)


def _values(grid: Grid) -> int:
    cells = (cell for row in grid[-MARGIN_ROWS:] for cell in islice(row, _CELLS_JUDGED))
    return sum(is_value(cell.strip()) for cell in cells)
