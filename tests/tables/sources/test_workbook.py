"""The formats that the tests' writer cannot make. xlwt and pyxlsbwriter wrote the small files."""

import io
import zipfile
from pathlib import Path

import pytest

from manyleaf.errors import InputError
from manyleaf.tables.files import preview
from tests.tables.saving import assert_same, learn

FOLDER = Path(__file__).with_name("workbooks")
TEXT = "day,city,mass,y\n2024-01-31,Zürich,1.5,3\n2024-02-01,Oslo,2,5\n2024-02-02,Zürich,-4.25,8"


def ods(text, repeats=1):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f'<table:table-row table:number-rows-repeated="{repeats}">'
        f"{''.join(map(cell.format, line.split(',')))}</table:table-row>"
        for line in text.splitlines()
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    return buffer.getvalue()


@pytest.mark.parametrize("format_", ["xls", "xlsb", "ods"])
def test_other_workbooks_read_like_the_same_table_as_text(format_):
    content = ods(TEXT) if format_ == "ods" else (FOLDER / f"table.{format_}").read_bytes()
    assert_same(learn(content), learn(TEXT))
    assert preview(content).format == format_


def test_a_few_bytes_cannot_ask_for_a_huge_sheet():
    for content in (FOLDER / "far_cell.xls").read_bytes(), ods(TEXT, repeats=250_000):
        with pytest.raises(InputError, match="far more than its size"):
            learn(content)


def test_a_password_is_named():
    old = bytearray((FOLDER / "table.xls").read_bytes())
    # The record after the workbook's first becomes FILEPASS.
    start = old.index(b"\x09\x08\x10\x00") + 20
    old[start : start + 6] = b"\x2f\x00\x02\x00\x01\x00"
    for content in (FOLDER / "password.xlsx").read_bytes(), bytes(old):
        with pytest.raises(InputError, match="the workbook has a password"):
            learn(content)
