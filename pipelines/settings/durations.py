"""Parsing of the durations in settings: "500ms", "15m", "1d"."""

import re

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 31_556_952 * SECOND  # the Gregorian mean

_MICROSECONDS = {"ms": SECOND // 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_MONTHS = {"mo": 1, "q": 3, "y": 12}


def parse_duration(text: str) -> int:
    """Return the duration in microseconds."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+)", text)
    if not match or match[2] not in _MICROSECONDS:
        raise ValueError(f'{text!r} is no duration; write a number and one of {", ".join(_MICROSECONDS)}, as in "15m"')
    return round(float(match[1]) * _MICROSECONDS[match[2]])


def parse_step(text: str) -> int:
    """Return a duration in microseconds, or calendar months as a negative number."""
    if match := re.fullmatch(rf"(\d{{1,6}}) ?({'|'.join(_MONTHS)})", text):
        return -int(match[1]) * _MONTHS[match[2]]
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ValueError(f"{error}, or a whole number and one of {', '.join(_MONTHS)}") from None


def get_step_duration(step: int) -> int:
    """Return the duration of `step` in microseconds, with months at their mean length."""
    return step if step >= 0 else -step * (YEAR // 12)
