"""Summarizing ticks, so that the user can check how a file was parsed."""

import unicodedata
from collections.abc import Iterable
from itertools import islice

import numpy as np

from tickcast.pipelines.batches import Array, Ticks

from ..encoding.local_times import format_local_time, format_zoned_time
from .errors import quote_value

_DAY_US = 86_400e6
_UNITS_US = {
    "year": 365 * _DAY_US,
    "month": 30.4 * _DAY_US,
    "week": 7 * _DAY_US,
    "day": _DAY_US,
    "hour": 3600e6,
    "minute": 60e6,
}
_UNITS_US |= {"second": 1e6, "millisecond": 1e3, "microsecond": 1}
_LISTED_SERIES_COUNT = 3  # keeps the summary on one line
_GAP_TOLERANCE = 0.11  # relative; months of 28 and 31 days are one step
_MIN_REGULAR_FRACTION = 0.5  # of the gaps that are within the tolerance, in a regular series
_UNIT_TOLERANCE = 0.08  # a month of 28 days is 0.92 of the mean month
_MIN_UNIT_FRACTION = 0.92


def describe_ticks(ticks: Ticks, timezone: str) -> str:
    series, time = ticks.series[ticks.is_tick], ticks.time[ticks.is_tick]
    if not len(time):
        return "no values"
    names = dict.fromkeys(series)
    quoted_names = ", ".join(map(quote_value, islice(names, _LISTED_SERIES_COUNT))) + (
        ", ..." if len(names) > _LISTED_SERIES_COUNT else ""
    )
    first, last = format_local_time(time.min(), timezone), format_zoned_time(time.max(), timezone)
    step = _describe_step(time[series == series[0]])
    values = "1 value" if len(time) == 1 else f"{len(time):,} values"
    return (
        f"{values} in {len(names):,} series ({quoted_names}), {first} to {last}{step}{_describe_similar_names(names)}"
    )


def _describe_similar_names(names: Iterable[str]) -> str:
    names_by_normal_form: dict[str, str] = {}
    for name in names:
        if (
            other := names_by_normal_form.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        ) != name:
            return f"; {quote_value(other)} and {quote_value(name)} look alike, but are two series"
    return ""


def _describe_step(times: Array) -> str:
    gaps: Array = np.diff(np.unique(times)).astype(np.int64)
    if not len(gaps):
        return ""
    median_gap = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    if np.mean(np.abs(gaps - median_gap) <= _GAP_TOLERANCE * median_gap) < _MIN_REGULAR_FRACTION:
        return ", at irregular steps"
    unit = next(
        unit
        for unit, unit_us in _UNITS_US.items()
        if median_gap >= _MIN_UNIT_FRACTION * unit_us and _is_near_integer(median_gap / unit_us)
    )
    count = round(median_gap / _UNITS_US[unit])
    return f", every {unit}" if count == 1 else f", every {count:,} {unit}s"


def _is_near_integer(count: float) -> bool:
    return abs(count - round(count)) < _UNIT_TOLERANCE
