"""A program that loads a workbook's sheets within a bound on memory, and aborts if it cannot.

calamine's own bound is gigabytes, and a failed allocation ends its process. This imports nothing of
manyleaf's, so that it starts quickly.
"""

import mmap
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook


def load_within(path: str, memory: int) -> None:
    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # It fails only where a tighter limit is already set.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (used + memory, used + memory))
    with _unless_damaged():
        book = CalamineWorkbook.from_path(path)
        for name in book.sheet_names:
            with _unless_damaged():
                book.get_sheet_by_name(name, load_merged_cells=False)


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """The caller meets any other error again, and words it."""
    try:
        yield
    except CalamineError as error:
        if "Cell limit exceeded" in str(error):
            os.abort()


if __name__ == "__main__":
    load_within(sys.argv[1], int(sys.argv[2]))
