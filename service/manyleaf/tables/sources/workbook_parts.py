"""A look through a workbook's parts, before the reader allocates anything for it."""

import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from manyleaf.errors import InputError
from manyleaf.tables.description import Format
from manyleaf.tables.limits import Limits
from manyleaf.tables.sources.streams import OLD_EXCEL

HAS_PASSWORD = "the workbook has a password; save a copy without one"
_MAIN_PARTS: dict[str, Format] = {
    "xl/workbook.xml": "xlsx",
    "xl/workbook.bin": "xlsb",
    "content.xml": "ods",
}
# The reader holds a sheet as a full rectangle, however few of its cells are filled, and gives
# each cell its own copy of a shared string. These bound the memory that it may take for that.
_BYTES_PER_CELL = 32
_LEAST_MEMORY = 50_000_000
_MEMORY_PER_BYTE = 32
# A cell takes over 20 bytes of XML, so its copy of a shorter string is within those bounds.
_LONG_STRING = 600
_STRING_END = re.compile(rb"</(?:[\w.-]+:)?si>")
_TWO_LETTER_PLACE = re.compile(rb' r="[A-Z]{2}').search


class Survey(NamedTuple):
    format: Format
    # The bytes of memory that a table of this size could need.
    memory: int
    # False if the parts show that the reader will stay near that.
    may_swell: bool = True
    may_have_merges: bool = True


def survey(file: IO[bytes], limits: Limits) -> Survey:
    if file.read(len(OLD_EXCEL)) == OLD_EXCEL:
        # A newer workbook with a password is wrapped in the old format.
        if "EncryptedPackage".encode("utf-16-le") in file.read():
            raise InputError(HAS_PASSWORD)
        return Survey("xls", _memory_for(file.tell()))
    with zipfile.ZipFile(file) as archive:
        parts, names = archive.infolist(), set(archive.namelist())
        format_ = next((kind for name, kind in _MAIN_PARTS.items() if name in names), None)
        if format_ is None:
            raise InputError("the file is a document but not a workbook; save the table as one")
        size = sum(part.file_size for part in parts)
        limits.check("max_bytes", size, "the unzipped workbook has")
        memory = _memory_for(size)
        if format_ != "xlsx":
            return Survey(format_, memory, may_have_merges=format_ != "ods")
        has_merges = may_swell = False
        for part in parts:
            far_cell = None
            for text in _texts(archive, part):
                far_cell = far_cell or _far_cell(memory // _BYTES_PER_CELL, text)
                has_merges = has_merges or b"mergeCell" in text
                may_swell = may_swell or bool(far_cell(text)) or _is_odd(part.filename, text)
    return Survey(format_, memory, may_swell, has_merges)


def _memory_for(size: int) -> int:
    return _LEAST_MEMORY + _MEMORY_PER_BYTE * size


def _far_cell(most_cells: int, start: bytes) -> Callable[[bytes], object]:
    """Finds a filled cell that is not plainly inside a rectangle of `most_cells`."""
    letters, columns = (2, 702) if _TWO_LETTER_PLACE(start) else (1, 26)
    first, rest = (rows := str(most_cells // columns))[0], rows[1:]
    row = f"(?:[0-9]{{1,{len(rest)}}}|[0-{int(first) - 1}][0-9]{{{len(rest)}}})"
    # A cell that is only formatted ends in />.
    return re.compile(rf'<c(?! r="[A-Z]{{1,{letters}}}{row}")\b[^<>]*(?<!/)>'.encode()).search


def _is_odd(name: str, text: bytes) -> bool:
    """Whether a part has a long shared string, or cells under a prefix that hides them."""
    if "sharedstrings" in name.lower():
        return max(map(len, _STRING_END.split(text))) > _LONG_STRING
    return b":sheetData" in text


def _texts(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """They overlap, so that each tag and each short string is whole in one."""
    text = b""
    # zipfile stops at the stated size, and then fails if the checksum says there is more.
    with archive.open(part) as stream:
        while chunk := stream.read(1 << 20):
            yield (text := text[-_LONG_STRING:] + chunk)
