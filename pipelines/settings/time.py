"""The settings of the time rules."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import msgspec

from .durations import SECOND, YEAR, get_step_duration, parse_duration, parse_step

_DEFAULT_GRACE = 5 * SECOND  # covers ordinary delivery delays
_MAX_SEASON = 1_000_000  # observations; more than a year of minutes


class TimeSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    timezone: str = "UTC"  # of times without an offset, and of days, weeks and months
    season: int | None = None
    every: str | None = None
    grace: str | None = None
    max_gap: str | None = None
    calendar: str | None = None
    revise_latest: bool = False  # for demand without bars: a second row for the latest period replaces the first

    def __post_init__(self) -> None:
        if self.season is not None and not 1 <= self.season <= _MAX_SEASON:
            raise ValueError(f"season: give the observations in a cycle, up to {_MAX_SEASON:,}, or 1 for none")
        try:
            ZoneInfo(self.timezone)
        except KeyError, ValueError, OSError:
            raise ValueError(f'timezone: {self.timezone!r} is unknown; give a name such as "Europe/London"') from None
        _check_duration("every", self.every, parse_step, minimum="1ms", max_years=1)
        _check_duration("grace", self.grace, parse_duration, minimum="0s", max_years=1)
        _check_duration("max_gap", self.max_gap, parse_duration, minimum="1s", max_years=1000)
        if self.grace is not None and self.every is None:
            raise ValueError('grace: only bars have a grace period; remove it, or add every = "1m" or the like')
        if self.revise_latest and self.every is not None:
            raise ValueError("revise_latest: bars add their ticks up; remove either revise_latest or every")
        if self.calendar is not None:
            _check_calendar(self.calendar)

    @property
    def bar_step(self) -> int:
        """Microseconds, months if negative, or 0 without bars."""
        return parse_step(self.every) if self.every else 0

    @property
    def grace_us(self) -> int:
        return parse_duration(self.grace) if self.grace else min(_DEFAULT_GRACE, get_step_duration(self.bar_step))


def _check_duration(key: str, text: str | None, parse: Callable[[str], int], minimum: str, max_years: int) -> None:
    if text is None:
        return
    try:
        duration_us = get_step_duration(parse(text))
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    if not parse(minimum) <= duration_us <= max_years * YEAR:
        raise ValueError(f"{key}: {text!r} is out of range; give from {minimum} to {max_years * 365}d")


def _check_calendar(name: str) -> None:
    import exchange_calendars  # slow, as it loads pandas

    if name not in exchange_calendars.get_calendar_names():
        calendar_names = ", ".join(exchange_calendars.get_calendar_names(include_aliases=False))
        raise ValueError(f"calendar: {name!r} is unknown; use one of {calendar_names}")
