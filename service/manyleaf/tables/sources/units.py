"""Tells a row of units, or a rule of dashes, from the first row of data beneath a header."""

import re
from collections.abc import Collection, Iterator, Sequence

from manyleaf.tables.messages import error_at, show_some
from manyleaf.tables.names import fold
from manyleaf.tables.schema import Schema
from manyleaf.tables.sources.layout import Grid, is_category, is_value

_SYMBOL = (
    "[TGMkhdcmuµμnp]?(?:m|g|s|A|K|N|J|W|Wh|Ah|VA?|var|Pa|bar|Hz|[lL]|mol|M|Ω|ohm|S|T|F|H|C|B|bit|"
    "bps|cal|eV|Bq|Sv|Gy|lm|lx|t|U|IU|Eq|rad|Nm)|[°º] ?[CFKNESW]?|[%‰℃℉$€£¥₹#]|h|d|y|dBA?|dBm|"
    "(?i:deg(?:ree)?s? ?[cfk]?|celsius|fahrenheit|kelvin|percent|pct|pp[mbt]|rpm|bpm|mph|kph|kmh|"
    "psi|atm|mmhg|btu|hp|mpg|cc|ntu|psu|kg|km|kwh?|mwh?|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|"
    "ft|feet|in|inch(?:es)?|mi|oz|ha|pcs|qty|(?:sec|second|min|minute|hr|hour|day|week|month|yr|"
    "year|met(?:er|re)|lit(?:er|re)|gram|ton|tonne|mile|knot|lb|gal|acre|dollar|euro|piece|item|"
    "unit|count|point|volt|watt|amp)s?|ratio|fraction|unitless|dimensionless|utc)|"
    "[кмс]?(?:г|м|л|Вт|В|А|Па)|[тчс]|руб|шт|мин|сек|лет|[千公厘毫万]?(?:克|斤|米|升|元|里)|[吨个件岁天秒円]"  # noqa: RUF001
)
_FACTOR = rf"(?:sq\.? ?)?(?:{_SYMBOL})(?:\^?-?[1-4]|⁻?[¹²³])?\.?"
_UNIT = re.compile(
    rf"(?:in |per |1?/)?{_FACTOR}(?:(?: ?[/·*] ?| per | ){_FACTOR}){{0,4}}"
    r"|\[.+\]|\(.+\)|(?i:(?:yyyy|yy|mm|dd|hh|ss)[-/.: T]?){2,}"
).fullmatch
_LONGEST_UNIT = 30
_DASHES = re.compile(r"[-\u2013\u2014=+:]*").fullmatch
# In brackets, these are how a report shows a gap.
_NO_VALUE = {"blank", "empty", "unknown"}


def rows_of_units(
    names: Sequence[str], below: Grid, gaps: Collection[str], schema: Schema | None
) -> Iterator[tuple[int, str]]:
    """The place of each such row at the top of `below`, and the finding that reports it."""
    filled = [(place, row) for place, row in enumerate(below) if "".join(row).strip()]
    for index, (place, row) in enumerate(filled[:2]):
        cells = [cell.strip() for cell in row]
        if any(map(is_value, cells)):
            return
        beneath = [other for _, other in filled[index + 1 :]]
        if _is_rule(cells, beneath, schema) or _are_units(names, cells, beneath, gaps, schema):
            shown = show_some(list(filter(None, cells)))
            yield place, f"the row under the header ({shown}) left out as units or a rule"
        else:
            return


def _is_rule(cells: Sequence[str], beneath: Grid, schema: Schema | None) -> bool:
    if not all(map(_DASHES, cells)) or any(is_category(cell, schema) for cell in set(cells)):
        return False
    if max(map(len, cells)) > 2:
        return True
    # Where dashes stand for gaps or classes further down, so do these.
    further = {cell.strip() for row in beneath for cell in row}
    if len(cells) < 2 or not further.isdisjoint(filter(None, cells)):
        return False
    if schema is not None:
        problem = "it has only dashes, which may be units or gaps; remove it, or write NA"
        raise error_at(0, None, problem)
    return True


def _are_units(
    names: Sequence[str],
    cells: Sequence[str],
    beneath: Grid,
    gaps: Collection[str],
    schema: Schema | None,
) -> bool:
    """It takes a known unit above numbers or dates, where no row of data could have one."""
    features = {fold(feature.name): feature for feature in (schema.features if schema else ())}
    units: set[str] = set()
    words = 0
    for position, (name, cell) in enumerate(zip(names, cells, strict=False)):
        bare = cell.strip("[]()").lower()
        if cell.lower() in gaps or bare in _NO_VALUE or (bare in gaps and bare != "-"):
            continue
        column = [row[position].strip() for row in beneath if position < len(row)]
        feature = features.get(fold(name))
        if cell in column or (feature and cell in feature.categories):
            return False
        column = [other for other in column if other.lower() not in gaps and not _DASHES(other)]
        is_unit = len(cell) <= _LONGEST_UNIT and _UNIT(cell)
        if (
            feature.kind in ("number", "date", "time")
            if feature
            else column and all(map(is_value, column))
        ):
            units.update([cell] if is_unit else ())
        elif not is_unit:
            words += 1
    # Beside a name, a lone letter is more likely a mistyped cell.
    return sum(not (words and len(unit) == 1 and unit.isalpha()) for unit in units) > words
