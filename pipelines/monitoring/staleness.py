"""Detecting stale series: those overdue by several of their own steps while the partition's event time advanced.

A series is checked at the event time just before its next tick, or by an earlier sweep. Both give the same notice, so
events depend on neither batches nor sweeps.
"""

import math

import numpy as np

from ..batches import NAT, Array
from ..jit.compilation import Record, kernel
from ..settings.durations import MINUTE, SECOND
from ..settings.event_rules import NONE, STALE, WARNING, EventRules
from ..state.columns import Columns, define_record
from .alarms import ALARM, NOTICE, fill_notice, set_severity

_MIN_TICK_COUNT = 8  # before a series' arrival statistics are used
_MIN_DELAY = 2.0 * SECOND  # above the jitter of a network
_MIN_IRREGULAR_DELAY = 1.0 * MINUTE  # for a series without a step, such as raw trades
_LATENESS_MARGIN = 2.5  # times `max_lateness`; covers the tail of irregular gaps
_MAX_INCREMENT_RATIO = 2  # a longer increment of event time is a pause of the whole feed
_MAX_LATENESS_RATIO = 2  # limits on what one tick adds to the statistics
_MAX_GAP_RATIO = 4
_INCREMENT_WINDOW = 4  # effective windows of the statistics, in ticks
_GAP_WINDOW = 16
_LATENESS_WINDOW = 64
_NEVER = 2.0**62

_FEED = define_record(
    time=np.float64,  # the latest of any series with more than two ticks
    # Event time without the pauses of the whole feed, such as nights and holidays, and its mean increment.
    active_time=np.float64,
    mean_increment=np.float64,
    stale_steps=np.float64,  # from EventRules
    cooldown=np.float64,
)
_STORED_FEED_FIELDS = ("time", "active_time", "mean_increment")
_ARRIVAL = define_record(
    tick_count=np.int64,
    time=np.int64,
    expected_time=np.int64,  # the time of the next tick; without a step, that of the last
    deadline=np.int64,
    cooldown_until=np.float64,
    max_lateness=np.float64,  # decays
    active_time=np.float64,
    mean_active_gap=np.float64,
    alarm=ALARM,
)


class Staleness:
    snapshot_key = "Staleness"

    def __init__(self, rules: EventRules) -> None:
        self.state = Columns(arrivals=_ARRIVAL)
        self._feed = np.zeros(1, _FEED)
        self._feed["time"] = -_NEVER
        self._feed["stale_steps"] = rules.stale_steps
        self._feed["cooldown"] = rules.cooldown

    def record_ticks(self, rows: Array, times: Array, targets: Array, intervals: Array, is_muted: bool) -> Array:
        """Record ticks, with each one's next expected time and step where known. Return the notices."""
        notices = np.empty(2 * len(rows), NOTICE)
        notice_count = _record_ticks(
            rows, times, targets, intervals, is_muted, self._feed, self.state.arrivals, notices
        )
        return notices[:notice_count]

    def sweep_rows(self, rows: Array, silence_seconds: float) -> Array:
        """Return notices for the overdue `rows`. The whole feed has had no tick for `silence_seconds`."""
        notices = np.empty(len(rows), NOTICE)
        return notices[: _sweep_rows(rows, self._feed, self.state.arrivals, silence_seconds * SECOND, notices)]

    def export_state(self) -> Array:
        return np.array([self._feed[name][0] for name in _STORED_FEED_FIELDS])

    def restore_state(self, array: Array) -> None:
        for name, value in zip(_STORED_FEED_FIELDS, array, strict=True):
            self._feed[name] = value


@kernel
def _is_overdue(state: Record, feed: Record, silence_us: float) -> bool:
    if state.tick_count < _MIN_TICK_COUNT:
        return False
    lags_feed = (
        feed.time > state.deadline and feed.active_time - state.active_time > feed.stale_steps * state.mean_active_gap
    )
    return lags_feed or (feed.time + silence_us > state.deadline and silence_us > state.deadline - state.expected_time)


@kernel
def _advance_feed(feed: Record, time: int) -> None:
    if time > feed.time > -_NEVER:
        increment = (
            min(time - feed.time, _MAX_INCREMENT_RATIO * feed.mean_increment)
            if feed.mean_increment > 0
            else time - feed.time
        )
        feed.active_time += increment
        feed.mean_increment += (
            (increment - feed.mean_increment) / _INCREMENT_WINDOW if feed.mean_increment > 0 else increment
        )
    feed.time = max(feed.time, time)


@kernel
def _record_arrival(state: Record, feed: Record, time: int, target: int, interval: int) -> None:
    if state.tick_count > 0:
        lateness, active_gap = float(time - state.expected_time), feed.active_time - state.active_time
        if state.tick_count >= _MIN_TICK_COUNT:  # cap the statistics, so that one outage does not mask the next
            lateness = min(lateness, max(_MAX_LATENESS_RATIO * state.max_lateness, interval, SECOND))
            active_gap = min(active_gap, _MAX_GAP_RATIO * max(state.mean_active_gap, feed.mean_increment))
        elif state.tick_count == 1 and target != NAT:  # the first tick had no expected time
            lateness = 0.0
        state.max_lateness = max(lateness, state.max_lateness * (1 - 1 / _LATENESS_WINDOW))
        state.mean_active_gap += (active_gap - state.mean_active_gap) / min(state.tick_count, _GAP_WINDOW)
    state.tick_count += 1
    state.time = time
    state.active_time = feed.active_time
    state.expected_time = time if target == NAT else target
    delay = feed.stale_steps * (interval + _LATENESS_MARGIN * state.max_lateness)
    deadline = state.expected_time + max(delay, _MIN_IRREGULAR_DELAY if target == NAT else _MIN_DELAY)
    state.deadline = min(max(deadline, state.cooldown_until) if state.cooldown_until != 0 else deadline, _NEVER)


@kernel
def _record_ticks(
    rows: Array,
    times: Array,
    targets: Array,
    intervals: Array,
    is_muted: bool,
    feeds: Array,
    arrivals: Array,
    notices: Array,
) -> int:
    feed, notice_count = feeds[0], 0
    for i, row in enumerate(rows):
        state, time = arrivals[row], times[i]
        if state.tick_count > 0 and time <= state.time:
            continue
        if not is_muted and _is_overdue(state, feed, 0.0):
            notice = fill_notice(notices[notice_count], i, STALE, state.deadline, 0, math.nan, math.nan)
            notice_count += set_severity(state.alarm, WARNING, 0, 0, notice)
        if state.alarm.severity != NONE:
            notice = fill_notice(notices[notice_count], i, STALE, time, 0, math.nan, math.nan)
            notice_count += set_severity(state.alarm, NONE, 0, 0, notice)
            # The cooldown is in event time, since a series that stops again has no observations to count.
            state.cooldown_until = time + feed.cooldown * max(float(intervals[i]), state.max_lateness)
        if state.tick_count > 1:  # a series' first two times may be rolled back, and `feed.time` never decreases
            _advance_feed(feed, time)
        _record_arrival(state, feed, time, targets[i], intervals[i])
    return notice_count


@kernel
def _sweep_rows(rows: Array, feeds: Array, arrivals: Array, silence_us: float, notices: Array) -> int:
    notice_count = 0
    for row in rows:
        state = arrivals[row]
        if _is_overdue(state, feeds[0], silence_us):
            notice = fill_notice(notices[notice_count], row, STALE, state.deadline, 0, math.nan, math.nan)
            notice_count += set_severity(state.alarm, WARNING, 0, 0, notice)
    return notice_count
