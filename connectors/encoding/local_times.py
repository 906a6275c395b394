"""Formatting times for display, in a stream's time zone."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

# A UTC offset would take a time beyond these out of the range of `datetime`.
_FIRST_TIME = datetime.min + timedelta(days=1)
_LAST_TIME = datetime.max - timedelta(days=1)


def format_local_time(time: np.datetime64, timezone: str) -> str:
    """Return a date if `time` is midnight in `timezone`, and otherwise a date and time without trailing zeros."""
    clamped_time = min(max(time.astype("datetime64[us]"), np.datetime64(_FIRST_TIME)), np.datetime64(_LAST_TIME))
    offset = clamped_time.item().replace(tzinfo=UTC).astimezone(ZoneInfo(timezone)).utcoffset()
    return str(np.datetime_as_string(time + np.timedelta64(offset), unit="auto")).replace("T", " ")


def format_zoned_time(time: np.datetime64, timezone: str) -> str:
    """Return the local time and the zone's name, except for a date in UTC, which is what a file's plain date means."""
    text = format_local_time(time, timezone)
    return text if timezone == "UTC" and " " not in text else f"{text} {timezone}"
