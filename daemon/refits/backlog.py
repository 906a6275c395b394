"""Distinguishing a backlog, whose series wait for their fits, from live ticks, which never wait."""

import time
from collections import Counter

import numpy as np

from tickcast.connectors.protocols import Assigned, Delivery, Event, Source
from tickcast.pipelines.batches import Ticks
from tickcast.pipelines.settings.models import MIN_FIT_OBSERVATIONS

_LARGE_BATCH_SIZE = 1000  # ticks; well under what a source delivers when it is behind
_MAX_LIVE_AGE_SECONDS = 10.0  # between a tick's time and the wall clock, within which any batch size is live


class BacklogDetector:
    """A backlog starts when a partition is assigned or a bulk load arrives, and lasts until the source has no lag."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._is_behind = False

    def is_backlog(self, events: list[Event]) -> bool:
        """Call once after each poll, before its `events` are processed."""
        batches = [event.decoded.ticks for event in events if isinstance(event, Delivery)]
        was_behind = self._is_behind
        is_starting = any(isinstance(event, Assigned) for event in events) or any(map(self._is_bulk_load, batches))
        self._is_behind = is_starting or (was_behind and not self._has_caught_up(batches))
        return is_starting or was_behind

    def _is_bulk_load(self, ticks: Ticks) -> bool:
        if len(ticks) < MIN_FIT_OBSERVATIONS or _is_recent(ticks):
            return False
        max_ticks_per_series = max(Counter(ticks.series.tolist()).values())
        is_large = len(ticks) >= _LARGE_BATCH_SIZE and (max_ticks_per_series > 1 or self._source.get_lag() > 0)
        return is_large or max_ticks_per_series >= MIN_FIT_OBSERVATIONS

    def _has_caught_up(self, batches: list[Ticks]) -> bool:
        # An upstream producer's open transactions can keep the lag above 0 for ever.
        is_small = 0 < sum(map(len, batches)) < _LARGE_BATCH_SIZE
        return self._source.get_lag() == 0 or (is_small and all(map(_is_recent, batches)))


def _is_recent(ticks: Ticks) -> bool:
    return bool((np.abs(ticks.time.view(np.int64) / 1e6 - time.time()) < _MAX_LIVE_AGE_SECONDS).all())
