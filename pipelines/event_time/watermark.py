"""The gap limit: a tick far ahead of event time is held until another confirms the jump.

If later ticks show that a confirmed jump or the first times were wrong, the series is rolled back, or with bars the
whole partition.
"""

from dataclasses import replace

import numpy as np

from ..batches import HEARTBEAT, NAT, NO_TICKS, Array, Ticks
from ..calendars.dates import MAX_TIME
from ..jit.compilation import Record, kernel
from ..settings import Settings
from ..settings.durations import DAY, HOUR, get_step_duration, parse_duration
from ..state.columns import Columns, define_record
from ..state.series_table import SeriesTable, get_or_attach_columns
from .reject_log import RejectLog
from .tick_serialization import pack_ticks, unpack_ticks
from .wrong_times import (
    GAP_RATIO,
    RECENT_TIMES,
    TIME_COUNT,
    YEAR_JUMP,
    drop_times_after,
    get_time,
    is_rollback,
    record_time,
)

MAX_HELD_TICKS = 1000  # per partition, which bounds the cost of a tick
NO_ROW = -1  # a heartbeat's
RESTARTS = "restarts"  # an optional column: event time restarts at this tick, after wrong times

_OVER_A_MONTH = 32 * DAY  # so that monthly data passes
_OVER_A_YEAR = 400 * DAY  # so that yearly data passes
_MAX_GAP_WINDOW = 16  # ticks over which `max_gap` decays

_PROGRESS = define_record(
    has_ticks=np.bool_,
    is_gap_verified=np.bool_,  # the series has had a third time, checked against its own gap
    time=np.int64,  # the latest that passed
    max_gap=np.int64,  # the longest recent one
)
_RULES = define_record(
    event_time=np.int64,
    has_bars=np.bool_,
    gap_limit=np.int64,  # 0: by each series' own gaps
    max_lookahead=np.int64,  # how far ahead a heartbeat passes, and a held tick waits for its bar
    drops_late_ticks=np.bool_,
)


class WatermarkFilter:
    """One partition's event time, and the ticks held ahead of it."""

    def __init__(self, settings: Settings, table: SeriesTable, reject_log: RejectLog) -> None:
        self._table = table
        self._reject_log = reject_log
        self._state = get_or_attach_columns(table, "pace", Columns(progress=_PROGRESS), kept_on_restart=True)
        # Bars close by the partition's event time, so with bars that is rolled back.
        self._partition_times = np.zeros(1, RECENT_TIMES)
        self._series_times = None
        if not settings.every:
            self._series_times = get_or_attach_columns(
                table, "recent_times", Columns(times=RECENT_TIMES), kept_on_restart=True
            )
        has_bars, gap_limit = bool(settings.every), parse_duration(settings.max_gap or "0s")
        bar_limit = 2 * get_step_duration(settings.bar_step) + settings.grace_us
        max_lookahead = gap_limit or max(_OVER_A_MONTH, bar_limit)
        # At the end of the input, a wrong time harms only demand, whose empty bars it would fill.
        self._final_limit = (
            max_lookahead if has_bars and settings.traits.is_flow else gap_limit or max(_OVER_A_YEAR, bar_limit)
        )
        self._final_gap_ratio = 0 if gap_limit else GAP_RATIO  # a sparse series' last tick is valid
        self._rules = np.zeros(1, _RULES)
        self._rules["event_time"] = NAT
        self._rules["has_bars"] = has_bars
        self._rules["gap_limit"] = gap_limit or has_bars * max(HOUR, bar_limit)
        self._rules["max_lookahead"] = max_lookahead
        self._rules["drops_late_ticks"] = settings.traits.is_traded
        self.held = NO_TICKS
        self._held_run_length = 0  # distinct times in the latest ticks, if all of those were held

    @property
    def _recent_times(self) -> Array:
        return self._series_times.times if self._series_times else self._partition_times

    @property
    def event_time(self) -> int:
        return int(self._rules["event_time"][0])

    def advance_to(self, time: int) -> None:
        self._rules["event_time"] = max(self.event_time, time)

    def admit_ticks(self, ticks: Ticks, rows: Array) -> tuple[Ticks, Array]:
        """Return the ticks that pass now, including those held earlier, with their rows."""
        index, rules, progress = len(self.held), self._rules, self._state.progress
        recent_times = self._recent_times
        if index:
            ticks, rows = Ticks.join([self.held, ticks]), np.concatenate([get_tick_rows(self._table, self.held), rows])
        else:
            index = _accept_ticks(rules, progress, recent_times, rows, ticks.time.view(np.int64), 0, rows[:0])
            if index == len(rows):
                return ticks, rows
        times, held = ticks.time.view(np.int64), np.arange(len(self.held))
        passed, restarts = [np.arange(len(held), index)], np.zeros(len(rows), np.bool_)
        while index < len(rows):
            held, released = self._classify_tick(ticks, rows, held, index)
            previous_time = self.event_time
            for i in released:
                restarts[i] = _accept_tick(rules, progress, recent_times, rows[i], times[i])
            if rules["has_bars"][0] and self.event_time < previous_time:  # the held ticks continued the wrong run
                self._reject_held_ticks(ticks[held], "the times before it were rolled back")
                held = held[:0]
            stop = _accept_ticks(rules, progress, recent_times, rows, times, index + 1, held)
            self._held_run_length *= stop == index + 1
            passed += [released, np.arange(index + 1, stop)]
            index = stop
        self.held = ticks[held] if len(held) else NO_TICKS
        order = np.concatenate(passed)
        if restarts.any():
            ticks = replace(ticks, extra=ticks.extra | {RESTARTS: restarts})
        return ticks[order], rows[order]

    def release_held_ticks(self) -> tuple[Ticks, Array]:
        """At the end of the input, return the plausible held ticks with their rows, and reject the others."""
        order = np.argsort(self.held.time, kind="stable")
        ticks = self.held[order]
        rows = get_tick_rows(self._table, self.held)[order]
        self.held = NO_TICKS
        is_plausible = np.zeros(len(rows), np.bool_)
        for i, time in enumerate(ticks.time.view(np.int64).tolist()):
            own_gap = 0 if rows[i] == NO_ROW else int(self._state.progress["max_gap"][rows[i]])
            gap_limit = max(self._final_limit, self._final_gap_ratio * own_gap)
            if self.event_time == NAT or time <= self.event_time + gap_limit:
                is_plausible[i] = True
                _accept_tick(self._rules, self._state.progress, self._recent_times, rows[i], time)
        self._reject_held_ticks(ticks[~is_plausible], "the input ended")
        return ticks[is_plausible], rows[is_plausible]

    def withdraw_ticks(self, series: str) -> Ticks:
        """Stop holding a series' ticks, and return them."""
        is_own = self.held.series == series
        withdrawn = self.held[is_own]
        self.held = self.held[~is_own]
        self._held_run_length *= not is_own[-1:].any()
        return withdrawn

    def get_latest_times(self, rows: Array) -> tuple[Array, Array]:
        """Return those `rows` that have had an accepted tick, and the latest time of each."""
        rows = rows[self._state.progress["has_ticks"][rows]]
        return rows, self._state.progress["time"][rows]

    def export_state(self) -> dict[str, Array]:
        times = {"gate.time": np.array([self.event_time, self._held_run_length]), "gate.recent": self._partition_times}
        return pack_ticks(self.held, "gate.held") | times

    def restore_state(self, arrays: dict[str, Array]) -> None:
        self.held = unpack_ticks(arrays, "gate.held")
        self._rules["event_time"] = arrays["gate.time"][0]
        self._held_run_length = int(arrays["gate.time"][1])
        self._partition_times[:] = arrays["gate.recent"]

    def _classify_tick(self, ticks: Ticks, rows: Array, held: Array, index: int) -> tuple[Array, Array]:
        """Classify the tick at `index`, which jumps or affects a held one. Return the held and released indices."""
        rules, progress, times = self._rules, self._state.progress, ticks.time.view(np.int64)
        is_own, has_bars = rows[held] == rows[index], rules["has_bars"][0]
        if times[index] <= _get_upper_limit(rules, progress, rows[index]):
            is_released = times[held] <= times[index]
            if has_bars:
                is_refuted = is_own & (times[held] > self.event_time + rules["max_lookahead"][0])
            else:
                is_refuted = is_own & (times[index] > progress["time"][rows[index]])
            self._reject_held_ticks(
                ticks[held[is_refuted & ~is_released]], "the series continued from its earlier time"
            )
            self._held_run_length = 0
            return held[~is_released & ~is_refuted], np.append(_sort_by_time(held[is_released], times), index)
        # Where bars depend on event time, one series with a wrong clock must not confirm itself among the others.
        confirming_indices = held[-1:] if self._held_run_length else held[is_own & ~has_bars]
        self._held_run_length += int(not self._held_run_length or times[index] != times[held[-1]])
        held, is_released = np.append(held, index), np.zeros(len(held) + 1, np.bool_)
        if len(confirming_indices) and self._is_confirmed(
            time := min(times[index], times[confirming_indices[-1]]), len(held)
        ):
            self.advance_to(time)
            is_released = np.array([times[i] <= _get_upper_limit(rules, progress, rows[i]) for i in held])
        self._held_run_length *= not is_released[-1]
        self._reject_held_ticks(ticks[held[~is_released][:-MAX_HELD_TICKS]], f"{MAX_HELD_TICKS} more were waiting")
        return held[~is_released][-MAX_HELD_TICKS:], _sort_by_time(held[is_released], times)

    def _is_confirmed(self, time: int, held_count: int) -> bool:
        """A year of closed and filled bars cannot be undone, so such a jump must outlast any short run."""
        time_count = int(self._partition_times["count"][0])
        if time_count <= 2 or not _is_year_jump(self._rules, time - self.event_time):
            return True
        return self._held_run_length > (1 if held_count > MAX_HELD_TICKS else min(time_count, TIME_COUNT - 1))

    def _reject_held_ticks(self, ticks: Ticks, cause: str) -> None:
        self._reject_log.reject_ticks(ticks, "gap", f"its time is beyond the gap limit, and {cause}; see max_gap")


def get_tick_rows(table: SeriesTable, ticks: Ticks) -> Array:
    """Return each tick's row, or NO_ROW for a heartbeat."""
    if "action" not in ticks.extra:
        return table.get_or_create_rows(ticks.series)
    rows, has_series = np.full(len(ticks), NO_ROW), ticks.extra["action"] != HEARTBEAT
    rows[has_series] = table.get_or_create_rows(ticks.series[has_series])
    return rows


def _sort_by_time(indices: Array, times: Array) -> Array:
    return indices[np.argsort(times[indices], kind="stable")]


@kernel
def _get_gap_limit(rules: Record, max_gap: int) -> int:
    """Return the gap limit, without bars, of a series whose longest recent gap is `max_gap`."""
    if rules.gap_limit > 0:
        return rules.gap_limit
    return max(HOUR, GAP_RATIO * max_gap) if max_gap > 0 else _OVER_A_YEAR


@kernel
def _get_upper_limit(all_rules: Array, progress: Array, row: int) -> int:
    """Return the latest time at which the next tick of `row` passes."""
    rules: Record = all_rules[0]
    if rules.has_bars:
        return rules.event_time + (rules.max_lookahead if row == NO_ROW else rules.gap_limit)
    state = progress[row]
    base_time = max(rules.event_time, state.time) if state.has_ticks else rules.event_time
    return MAX_TIME if base_time == NAT else base_time + _get_gap_limit(rules, state.max_gap)


@kernel
def _is_year_jump(all_rules: Array, jump: int) -> bool:
    return jump > max(YEAR_JUMP, all_rules[0].max_lookahead)


@kernel
def _is_restart(all_rules: Array, recent_times: Array, row: int, time: int) -> bool:
    """Return whether `time` shows the latest times to be too late or, at the start with bars, too early."""
    rules: Record = all_rules[0]
    recent = recent_times[0 if rules.has_bars else row]
    latest = get_time(recent, recent.count - 1)
    if time < latest:
        return is_rollback(recent, time, rules.gap_limit, rules.drops_late_ticks)
    if rules.has_bars and 0 < recent.count < TIME_COUNT and _is_year_jump(all_rules, time - latest):
        return time - latest > GAP_RATIO * (latest - get_time(recent, 0))
    return False


@kernel
def _accept_tick(all_rules: Array, progress: Array, recent_times: Array, row: int, time: int) -> bool:
    """Return whether time restarts at this tick."""
    rules: Record = all_rules[0]
    recent, is_restart = recent_times[0 if rules.has_bars else row], _is_restart(all_rules, recent_times, row, time)
    previous_time = recent.streak_time if recent.streak > 0 else time
    if is_restart:
        drop_times_after(recent, time)
        previous_time = get_time(recent, recent.count - 1) if recent.count > 0 else previous_time
        rules.event_time = min(rules.event_time, time)
        for other in range(len(progress) if rules.has_bars else 0):
            progress[other].time = min(progress[other].time, time)
    record_time(recent, time)
    if rules.has_bars:
        rules.event_time = max(rules.event_time, time)
    if row == NO_ROW:
        return is_restart
    state = progress[row]
    if is_restart and not rules.has_bars:
        state.time = time
        state.max_gap = time - previous_time
    elif not state.has_ticks:
        state.has_ticks = True
        state.time = time
    elif time > state.time:
        state.is_gap_verified = state.max_gap > 0
        # A time moves the other series' gap limit only after a later time has confirmed it.
        if not rules.has_bars:
            rules.event_time = max(rules.event_time, time if state.is_gap_verified else state.time)
        state.max_gap = max(time - state.time, state.max_gap - state.max_gap // _MAX_GAP_WINDOW)
        state.time = time
    return is_restart


@kernel
def _accept_ticks(
    rules: Array, progress: Array, recent_times: Array, rows: Array, times: Array, start: int, held: Array
) -> int:
    """Accept ticks from `start` up to the first that needs `_classify_tick`, and return its index."""
    for i in range(start, len(rows)):
        if times[i] > _get_upper_limit(rules, progress, rows[i]) or _is_restart(rules, recent_times, rows[i], times[i]):
            return i
        for j in held:
            if times[j] <= times[i] or rows[j] == rows[i]:
                return i
        _accept_tick(rules, progress, recent_times, rows[i], times[i])
    return len(rows)
