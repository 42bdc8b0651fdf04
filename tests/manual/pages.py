"""The Markdown files, and the fenced blocks in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
MARKDOWN = [*PAGES, "benchmarks/README.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    code: str
    # A json or text block right after a sample, with no prose between, shows what it prints.
    output: Block | None = None

    @property
    def place(self):
        return f"{self.page}:{self.line}"


def read(page):
    return (ROOT / page).read_text()


def prose(page):
    return FENCED.sub("", read(page))


def blocks(page):
    text, found, end = read(page), [], 0
    for match in FENCED.finditer(text):
        block = Block(page, text.count("\n", 0, match.start()) + 1, *match.groups())
        follows = found and not found[-1].output and not text[end : match.start()].strip()
        if follows and block.language in ("json", "text"):
            found[-1] = found[-1]._replace(output=block)
        else:
            found.append(block)
        end = match.end()
    return found
