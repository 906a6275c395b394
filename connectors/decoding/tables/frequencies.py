"""Keeping one frequency for each series, where a time column mixes years, half-years, quarters and months."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache

from ..errors import UnreadableError, format_option, quote_value
from ..values.timestamps import TimeReader

_MIN_ROW_COUNT = 3  # fewer rows of a finer frequency are typing errors
_MONTH = re.compile(r"\d{4}[-/ ]?[mw]?\d\d?|\d\d?[-/.]\d{4}|\d{4}[- ][^\W\d]+\.?|[^\W\d]+\.?[- ]\d{4}", re.IGNORECASE)
# Coarsest first. M13, Q05 and S03 are the annual averages of the US Bureau of Labor Statistics.
_PATTERNS = {
    "year": re.compile(r"\d{4}(?:[- ]?(?:m13|q05|s03|a0?1|annual))?", re.IGNORECASE),
    "half": re.compile(r"\d{4}[- ]?(?:s|h|half)0?[12]", re.IGNORECASE),
    "quarter": re.compile(r"\d{4}[-/: ]?q0?[1-4]|(?:q[1-4]|[1-4]q)[-/ ]?\d{4}", re.IGNORECASE),
}
_FREQUENCIES = (*_PATTERNS, "month")
_CACHE_SIZE = 2**12  # distinct periods; three centuries of months


@lru_cache(_CACHE_SIZE)
def classify_frequency(text: str) -> str:
    """Return the frequency of a time cell. "month" includes all that is finer."""
    return next((frequency for frequency, pattern in _PATTERNS.items() if pattern.fullmatch(text)), "month")


def is_period(text: str) -> bool:
    return classify_frequency(text) != "month" or bool(_MONTH.fullmatch(text))


class FrequencyFilter:
    """Selects the `requested` frequency, or else the finest that each series has."""

    def __init__(self, requested: str | None, times: TimeReader) -> None:
        self._requested = "month" if requested == "week" else requested
        self._times = times
        self._row_counts: dict[Hashable, Counter[str]] = defaultdict(Counter)
        self._selected: dict[Hashable, str] = {}

    def count_rows(self, rows: Iterable[tuple[Hashable, str]]) -> None:
        """Count (series, time cell) pairs of the table's initial contents, before any call of `accept_row`."""
        for series, text in rows:
            frequency = classify_frequency(text)
            if frequency != "month" or text.isdecimal() or self._times.is_time(text):
                self._row_counts[series][frequency] += 1

    def accept_row(self, series: Hashable, text: str) -> bool:
        """Return whether the row has its series' frequency. Raise UnreadableError if it has a finer one."""
        frequency = classify_frequency(text)
        if self._requested:
            return frequency == self._requested
        if series not in self._selected:
            self._selected[series] = _select_frequency(self._row_counts.pop(series, Counter()) or Counter([frequency]))
        selected = self._selected[series]
        if _FREQUENCIES.index(frequency) > _FREQUENCIES.index(selected):
            hint = format_option("format.frequency", frequency)
            detail = (
                f"{quote_value(text)} is shorter than its series' period, a {selected}; to read only such rows, give"
            )
            raise UnreadableError("bad_time", f"{detail} {hint}")
        return frequency == selected


def _select_frequency(row_counts: Counter[str]) -> str:
    min_count = min(_MIN_ROW_COUNT, max(row_counts.values()))
    return next(frequency for frequency in reversed(_FREQUENCIES) if row_counts[frequency] >= min_count)
