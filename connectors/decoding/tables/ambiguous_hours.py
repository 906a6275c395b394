"""Resolving local times in the hour that repeats at the end of daylight saving time, by the order of the rows."""

from collections import defaultdict
from itertools import groupby

import numpy as np

from tickcast.pipelines.batches import Array

from ..errors import RepeatedTimeError, UnreadableError

_NEIGHBOUR_COUNT = 2  # rows on each side, which show the table's sort direction


def resolve_repeated_hours(times: Array, names: list[str] | None, errors: dict[int, UnreadableError]) -> None:
    """Set `times` for the rows whose order determines their offset, and delete their `errors`."""
    ambiguous = {index: error.times_us for index, error in errors.items() if isinstance(error, RepeatedTimeError)}
    if not ambiguous:
        return
    by_series = defaultdict(list)
    for index in range(len(times)):
        if index in ambiguous or index not in errors:
            by_series[names[index] if names else ""].append(index)
    for rows in by_series.values():
        runs = [list(run) for _, run in groupby(rows, ambiguous.__contains__)]
        for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
            if run[0] not in ambiguous or (names and not names[run[0]]):
                continue
            earlier, later = times[before[-_NEIGHBOUR_COUNT:]], times[after[:_NEIGHBOUR_COUNT]]
            for direction, (first, last) in ((1, (earlier, later)), (-1, (later, earlier))):
                times_us = _select_ascending(
                    first[::direction], np.array([ambiguous[index] for index in run[::direction]]), last[::direction]
                )
                if times_us is not None:
                    times[run[::direction]] = times_us
                    for index in run:
                        del errors[index]
                    break


def _select_ascending(before: Array, choices: Array, after: Array) -> Array | None:
    """Return one of each row's `choices` so that times ascend, or None unless the clock goes back once."""
    steps, shift = np.diff(choices[:, 0]), choices[0, 1] - choices[0, 0]
    # Trades and sales lines share times, so only in hourly data does a duplicate time mark the change.
    is_hourly = len(steps) == 1 and (choices[0, 0] - shift in before or choices[0, 1] + shift in after)
    reversals = np.flatnonzero(steps <= 0 if is_hourly else steps < 0)
    if len(reversals) != 1 or not len(before) + len(after):
        return None
    times_us = np.concatenate([choices[: reversals[0] + 1, 0], choices[reversals[0] + 1 :, 1]])
    return times_us if (np.diff(np.concatenate([before, times_us, after])) >= 0).all() else None
