"""How people write numbers. Python's re and polars both take these patterns."""

import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

DecimalMark = Literal[".", ","]

# From here on, a float cannot hold every whole number.
LONG = 2**53

_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_INFINITY = "(?i:inf|infinity)"
CURRENCY_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|AED"
)
# These may stand before a number too. U+20A0 to U+20C0 are Unicode's currency signs.
CURRENCY = (
    rf"(?:US|R|A|C|NZ|HK|NT|S)?\$|[£¥฿\u20a0-\u20c0]|(?:{CURRENCY_CODES})\b|(?:Rs|Rp|kr)\b\.?|zł|Kč"
)
SAME_CURRENCY = {
    "USD": "$",
    "US$": "$",
    "EUR": "€",
    "GBP": "£",
    "INR": "₹",
    "Rs.": "Rs",
    "kr.": "kr",
    "PLN": "zł",
}
# A number, and after it a unit such as kg, m2 or 万.
WITH_SUFFIX = r"^([+-]?[0-9.,' ]*[0-9]) ?([^\s0-9.,:+()'-][^0-9]{0,11}|[^\s0-9]{0,9}m[23])$"
# 1 day and 2 days have one unit.
PLURAL = "^([a-z]{3,})s$"
# Full-width ASCII, and the digits of other scripts. NFKC would also make 102 of 10².
_ZEROS = (0x660, 0x6F0, 0x966, 0x9E6, 0xE50)
ASCII_FORMS = {
    **{chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)},
    **{chr(zero + digit): str(digit) for zero in _ZEROS for digit in range(10)},
    **{"\u3000": " ", "\uffe5": "¥", "\uffe1": "£", "\u066b": ".", "\u066c": ","},
}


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
_TO_ASCII = str.maketrans(ASCII_FORMS)
_MATCHERS = {mark: re.compile(pattern).match for mark, pattern in PATTERNS.items()}
NEUTRAL = "^-?[0-9]{17}e[+-][0-9]{4}$"
_NEUTRAL = re.compile(NEUTRAL).match


def has_long_numbers(numbers: NDArray[Any]) -> bool:
    if numbers.itemsize < 8 or not numbers.size:
        return False
    return bool(np.fmax.reduce(numbers, None) >= LONG or np.fmin.reduce(numbers, None) <= -LONG)


def in_ascii(text: str) -> str:
    return text if text.isascii() else text.translate(_TO_ASCII)


def readings(text: str, unit: str = "") -> dict[DecimalMark, float]:
    """One cell's value under each decimal mark that can read it.

    It may be written with `unit`, or with any currency if there is none.
    """
    # Some rewrites are quadratic, and a cell may come from a request.
    if len(text) > _LONGEST:
        return {}
    if not any(match(text) for match in _MATCHERS.values()):
        text, currency, suffix = split_unit(text)
        if currency + suffix not in ("", unit or currency):
            return {}
    return {
        mark: float(re.sub(GROUP_MARKS[mark], "", text).replace(",", "."))
        for mark, match in _MATCHERS.items()
        if match(text)
    }


def split_unit(text: str) -> tuple[str, str, str]:
    """A cell's bare number, its currency and its suffix: $1.2M has 1.2, $ and M."""
    text = in_ascii(text[:_LONGEST])
    currency = sign[0] if (sign := re.search(CURRENCY, text)) else ""
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement.replace("$", "\\"), text)
    number, suffix = match.groups() if (match := re.match(WITH_SUFFIX, text)) else (text, "")
    return number, SAME_CURRENCY.get(currency, currency), re.sub(PLURAL, r"\1", suffix)


def neutral(number: float) -> str:
    """Spells a true number among text with no decimal mark, so that no dialect can misread it."""
    digits, exponent = f"{number:.16e}".split("e")
    return f"{digits.replace('.', '')}e{int(exponent) - 16:+05d}"


def without_neutral(text: str) -> str:
    return repr(float(text)) if _NEUTRAL(text) else text
