"""How people write numbers. Python's re and polars both take these patterns."""

import re
from typing import Literal

DecimalMark = Literal[".", ","]

_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_INFINITY = "(?i:inf|infinity)"
CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽]|(?:USD|EUR|GBP|CHF)\b"


def _pattern(mark: str, group: str) -> str:
    thousands = f"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = f"(?:[0-9]+|{thousands}|{lakhs})" if group == "," else f"(?:[0-9]+|{thousands})"
    return f"^[+-]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}|{_INFINITY})$"


PATTERNS: dict[DecimalMark, str] = {".": _pattern(".", ","), ",": _pattern(",", ".")}
GROUP_MARKS: dict[DecimalMark, str] = {".": "[, ']", ",": "[. ']"}
# Turn what a spreadsheet displays into something that PATTERNS can match. $1 is a group.
REWRITES = (
    ("[\u00a0\u202f\u2009]", " "),
    ("[\u2212\u2013]", "-"),
    ("\u2019", "'"),
    # Excel's accounting format shows zero as a dash.
    (f"^(?:{CURRENCY}) *-$|^- *(?:{CURRENCY})$", "0"),
    (f"^'| *(?:{CURRENCY}) *", ""),
    (r"^\((.+)\)$", "-$1"),
    ("^(.*[0-9])-$", "-$1"),
    (" ?%$", "e-2"),
)

_LONGEST = 500
_MATCHERS = {mark: re.compile(pattern).match for mark, pattern in PATTERNS.items()}
NEUTRAL = "^-?[0-9]{17}e[+-][0-9]{4}$"
_NEUTRAL = re.compile(NEUTRAL).match


def readings(text: str) -> dict[DecimalMark, float]:
    """One cell's value under each decimal mark that can read it."""
    # Some rewrites are quadratic, and a cell may come from a request.
    if len(text) > _LONGEST:
        return {}
    if not any(match(text) for match in _MATCHERS.values()):
        for pattern, replacement in REWRITES:
            text = re.sub(pattern, replacement.replace("$", "\\"), text)
    return {
        mark: float(re.sub(GROUP_MARKS[mark], "", text).replace(",", "."))
        for mark, match in _MATCHERS.items()
        if match(text)
    }


def neutral(number: float) -> str:
    """Spells a true number among text with no decimal mark, so that no dialect can misread it."""
    digits, exponent = f"{number:.16e}".split("e")
    return f"{digits.replace('.', '')}e{int(exponent) - 16:+05d}"


def without_neutral(text: str) -> str:
    return repr(float(text)) if _NEUTRAL(text) else text
