"""How people and libraries write lengths of time. Python's re and polars both take these."""

import re

# The unit of a feature or target that was trained on durations.
SECONDS = "seconds"
PART_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}

_SIXTY = "[0-5][0-9]"
_FRACTION = r"\.[0-9]{1,9}"
_COUNT = "[0-9]{1,9}"
_SECONDS = f"(?::(?P<seconds>{_SIXTY}(?:{_FRACTION})?))?"
PATTERNS = (
    # 45:00:00, and 2:00 as in a spreadsheet: hours and minutes.
    f"^(?P<minus>-)?(?P<hours>{_COUNT}):(?P<minutes>{_SIXTY}){_SECONDS}$",
    # A lap time, 45:30.5.
    f"^(?P<minus>-)?(?P<minutes>{_COUNT}):(?P<seconds>{_SIXTY}{_FRACTION})$",
    # Python's "1 day, 2:00:00" and pandas' "-1 days +23:00:00". A sign is only the days'.
    f"^(?P<days>-?{_COUNT}) days?"
    f"(?:,? [+]?(?P<hours>[0-9]{{1,2}}):(?P<minutes>{_SIXTY}){_SECONDS})?$",
    # 1h 5m.
    f"^(?:(?P<days>{_COUNT}) ?d ?)?(?:(?P<hours>{_COUNT}) ?h ?)?"
    f"(?:(?P<minutes>{_COUNT}) ?m(?:in)? ?)?(?:(?P<seconds>{_COUNT}(?:{_FRACTION})?) ?s)?$",
    # ISO 8601.
    f"^(?P<minus>-)?P(?:(?P<days>-?{_COUNT})D)?(?:T(?:(?P<hours>{_COUNT})H)?"
    f"(?:(?P<minutes>{_COUNT})M)?(?:(?P<seconds>{_COUNT}(?:{_FRACTION})?)S)?)?$",
)
# What only a duration has. By themselves, 5 days and 5m are amounts in their own units.
TELLING = ":|^-?P|[dhmn] ?[0-9]"
_MATCHERS = [re.compile(pattern).match for pattern in PATTERNS]


def reading(text: str) -> float | None:
    for match in _MATCHERS:
        parts = matched.groupdict() if (matched := match(text)) else {}
        amounts = [float(parts[p]) * seconds for p, seconds in PART_SECONDS.items() if parts.get(p)]
        if amounts:
            return -sum(amounts) if parts.get("minus") else sum(amounts)
    return None
