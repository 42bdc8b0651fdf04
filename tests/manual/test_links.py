import re

import pytest

from tests.manual.pages import MARKDOWN, PAGES, ROOT, prose, read

SOURCE_FOLDERS = (".ci", "benchmarks", "examples", "monitoring", "native", "service", "tests")


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = (ROOT / page).parent / name if name else ROOT / page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", MARKDOWN)
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?://)(.*?)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_s_table_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", read("README.md"), re.MULTILINE)
    assert ["README.md", *sorted(listed)] == PAGES


def test_every_page_that_the_source_names_exists():
    paths = [*ROOT.iterdir(), *(p for own in SOURCE_FOLDERS for p in (ROOT / own).rglob("*"))]
    named = {
        (str(path.relative_to(ROOT)), link.decode())
        for path in paths
        if path.is_file() and path.suffix not in (".pyc", ".so") and path.name != "PKG-INFO"
        for link in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_bytes())
    }
    assert named
    assert {own for own in named if not leads_somewhere("README.md", own[1])} == set()
