"""Detecting, from the ticks that follow, that the latest few times were wrong."""

import numpy as np

from ..batches import NAT
from ..jit.compilation import Record, kernel
from ..settings.durations import DAY, HOUR, WEEK
from ..state.columns import define_record

TIME_COUNT = 64  # distinct times kept, so the longest wrong run is one less
GAP_RATIO = 8  # a gap this many times the usual one is a jump
YEAR_JUMP = 300 * DAY  # what a mistyped year adds, less a margin

# Consecutive ticks inside one gap that prove a jump of under a year wrong, and those that prove any gap wrong.
_JUMP_STREAK, _GAP_STREAK = 4, 16
_NEARNESS_RATIO = 4  # one tick suffices if it is this much nearer to the start of the gap than to its end
_STEP_SAMPLE_COUNT = 3  # gaps whose minimum is the step, since at most two of them span closed days
_STEP_TOLERANCE = 0.125  # of the step, for jitter and clock changes

RECENT_TIMES = define_record(
    count=np.int64,
    streak=np.int64,  # ascending ticks in a row that fell into one gap between `times`
    streak_time=np.int64,  # the last of them
    times=(np.int64, (TIME_COUNT,)),  # a ring buffer, ascending
)


@kernel
def get_time(recent: Record, ordinal: int) -> int:
    """Return the `ordinal`-th distinct time, or NAT if it is no longer kept."""
    return recent.times[ordinal % TIME_COUNT] if ordinal >= max(recent.count - TIME_COUNT, 0) else NAT


@kernel
def is_rollback(recent: Record, time: int, max_gap: int, drops_late_ticks: bool) -> bool:
    """Return whether a tick at `time` proves the later times wrong. A `max_gap` of 0 derives from the ticks' step.

    Where late ticks are revisions, they may be a backfill. So a jump of under a year is undone only if they skip as
    many periods as the later times cover.
    """
    if time >= get_time(recent, recent.count - 1):
        return False
    ordinal = _find_ordinal(recent, time)
    streak = _count_streak(recent, time, get_time(recent, ordinal))
    step = time - recent.streak_time if streak > 1 else 0
    distance = get_time(recent, ordinal + 1) - time
    if not drops_late_ticks and streak == 2 and step > 0 and _resumes_after_run(recent, ordinal, distance, max_gap):
        return True
    if streak == 0 or (streak > 1 and step == 0) or distance <= (max_gap or max(HOUR, GAP_RATIO * step)):
        return False
    if get_time(recent, ordinal) == NAT:  # before every known time: the longer run wins
        if recent.count <= 2:
            return streak > 1 and (drops_late_ticks or max_gap == 0 or distance >= YEAR_JUMP)
        return recent.count < min(streak, TIME_COUNT) and (drops_late_ticks or distance >= YEAR_JUMP)
    gap = get_time(recent, ordinal + 1) - get_time(recent, ordinal)
    is_jump = _is_jump(recent, gap)
    if is_jump and gap >= YEAR_JUMP:
        if drops_late_ticks:
            return streak > 1 or _NEARNESS_RATIO * (gap - distance) < distance
        return streak > 1 and 2 * step * (recent.count - 1 - ordinal) < gap
    return drops_late_ticks and streak >= (_JUMP_STREAK if is_jump else _GAP_STREAK)


@kernel
def record_time(recent: Record, time: int) -> None:
    latest = get_time(recent, recent.count - 1)
    if time < latest:
        recent.streak = _count_streak(recent, time, get_time(recent, _find_ordinal(recent, time)))
        recent.streak_time = time
        return
    recent.streak = 0
    if time > latest:
        recent.times[recent.count % TIME_COUNT] = time
        recent.count += 1


@kernel
def drop_times_after(recent: Record, time: int) -> None:
    kept_count = _find_ordinal(recent, time) + 1
    oldest = get_time(recent, max(recent.count - TIME_COUNT, 0))
    for ordinal in range(kept_count, recent.count):  # these entries now represent times before the oldest
        recent.times[ordinal % TIME_COUNT] = oldest
    recent.count = kept_count


@kernel
def _find_ordinal(recent: Record, time: int) -> int:
    """Return the ordinal of the latest time up to `time`."""
    ordinal = recent.count - 1
    while get_time(recent, ordinal) > time:
        ordinal -= 1
    return ordinal


@kernel
def _count_streak(recent: Record, time: int, gap_start: int) -> int:
    if time == gap_start:
        return 0
    if recent.streak > 0 and gap_start < recent.streak_time <= time:
        return recent.streak + (recent.streak_time < time)
    return 1


@kernel
def _resumes_after_run(recent: Record, ordinal: int, distance: int, max_gap: int) -> bool:
    """Return whether a regular series resumes at `streak_time` as if the times after `ordinal` had been shifted ahead.

    A backfill starts at the period after `ordinal`. After wrong times, the periods that they belong to are skipped.
    """
    step = _find_regular_step(recent, ordinal)
    if step == 0 or distance <= (max_gap or max(HOUR, GAP_RATIO * step)):
        return False
    gap_start = get_time(recent, ordinal)
    # The same weekday a week earlier shows whether closed days follow `gap_start`.
    earlier_ordinal = _find_ordinal(recent, gap_start - WEEK + step // 2)
    expected_gap = step
    if step < WEEK and get_time(recent, earlier_ordinal) != NAT:
        expected_gap = max(step, get_time(recent, earlier_ordinal + 1) - (gap_start - WEEK))
    skipped_span = recent.streak_time - gap_start - expected_gap
    run_length = recent.count - 1 - ordinal
    return (run_length - 0.5) * step <= skipped_span <= (2 * run_length + _STEP_SAMPLE_COUNT) * step


@kernel
def _find_regular_step(recent: Record, ordinal: int) -> int:
    """Return the step of the times up to `ordinal`, or 0 unless most of their gaps equal it."""
    oldest = max(recent.count - TIME_COUNT, 0)
    if ordinal - oldest < _STEP_SAMPLE_COUNT:
        return 0
    step = get_time(recent, ordinal) - get_time(recent, ordinal - 1)
    for other in range(ordinal - _STEP_SAMPLE_COUNT + 1, ordinal):
        step = min(step, get_time(recent, other) - get_time(recent, other - 1))
    match_count = 0
    for other in range(oldest + 1, ordinal + 1):
        match_count += abs(get_time(recent, other) - get_time(recent, other - 1) - step) <= _STEP_TOLERANCE * step
    return step if 2 * match_count > ordinal - oldest else 0


@kernel
def _is_jump(recent: Record, gap: int) -> bool:
    """Return whether at least half of the other gaps are far shorter than `gap`."""
    oldest, short_count = max(recent.count - TIME_COUNT, 0), 0
    for ordinal in range(oldest + 1, recent.count):
        short_count += GAP_RATIO * (get_time(recent, ordinal) - get_time(recent, ordinal - 1)) < gap
    return 2 * short_count >= recent.count - oldest - 2
