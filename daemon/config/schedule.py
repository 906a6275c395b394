"""A stream's `refit` setting as an APScheduler trigger."""

import random
import re
from abc import abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice, pairwise, takewhile

import numpy as np
from apscheduler.triggers.base import BaseTrigger
from croniter import CroniterBadDateError, CroniterError, croniter

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings.durations import parse_duration

_JITTER_FRACTION = 0.1  # of an interval, so that streams and replicas that started together do not refit together
_DAY_SECONDS = 86_400.0
_SAMPLED_DAY_COUNT = 400  # matching days searched for the longest gap, which span more than a year
_CALENDAR_CYCLE_SECONDS = 28 * 366 * _DAY_SECONDS  # after which weekdays and leap years repeat


class Schedule(BaseTrigger):
    """Times are Unix timestamps in seconds."""

    @property
    @abstractmethod
    def period(self) -> float:
        """The longest time between two consecutive runs, in seconds."""

    @abstractmethod
    def compute_next_time(self, after: float) -> float: ...

    @abstractmethod
    def compute_due_times(self, waiting_since: Array, now: float) -> Array:
        """Return each series' refit time after a restart at `now`, given its oldest unfitted `waiting_since`."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return datetime.fromtimestamp(self.compute_next_time((previous_fire_time or now).timestamp()), UTC)


class IntervalSchedule(Schedule):
    def __init__(self, seconds: float) -> None:
        if seconds <= 0:
            raise ValueError("the interval is 0")
        self._seconds = seconds

    @property
    def period(self) -> float:
        return self._seconds

    def compute_next_time(self, after: float) -> float:
        return after + self._seconds * random.uniform(1, 1 + _JITTER_FRACTION)

    def compute_due_times(self, waiting_since: Array, now: float) -> Array:
        return waiting_since + self._seconds


class CronSchedule(Schedule):
    def __init__(self, line: str) -> None:
        # In cron the range 9-9 is 9, whereas croniter would wrap it around the whole field.
        self._line = re.sub(r"\b(\w+)-\1\b(/\d+)?", r"\1", line.lower())
        try:
            _parse_cron(self._line, 0).get_next()
        except CroniterBadDateError:
            raise ValueError(f"{line!r} never runs, because no date has that day and month") from None
        except CroniterError as error:
            raise ValueError(f"{line!r} is invalid: {error}") from None

    @cached_property
    def period(self) -> float:
        minute, hour, *date_fields = self._line.split()
        times = list(_iterate_times(f"{minute} {hour} * * *", _DAY_SECONDS))
        days = islice(_iterate_times(f"0 0 {' '.join(date_fields)}", 2 * _CALENDAR_CYCLE_SECONDS), _SAMPLED_DAY_COUNT)
        between_days = max(later - earlier for earlier, later in pairwise(days)) - (times[-1] - times[0])
        return max([between_days, *(later - earlier for earlier, later in pairwise(times))])

    def compute_next_time(self, after: float) -> float:
        return _parse_cron(self._line, after).get_next()

    def compute_due_times(self, waiting_since: Array, now: float) -> Array:
        has_missed_run = waiting_since < _parse_cron(self._line, now).get_prev()
        return np.where(has_missed_run, now, self.compute_next_time(now))


def parse_schedule(text: str) -> Schedule:
    """Parse an interval such as "15m", or a five-field cron line in UTC."""
    try:
        return CronSchedule(text) if len(text.split()) == 5 else IntervalSchedule(parse_duration(text) / 1e6)
    except ValueError as error:
        raise ValueError(f'{error}; give an interval, or a cron line of five fields such as "0 6 * * 1-5"') from None


def _parse_cron(line: str, start: float) -> croniter:
    # The "bug" is standard cron's rule: day and weekday must both match if either starts with "*".
    return croniter(line, datetime.fromtimestamp(0, UTC) + timedelta(seconds=start), implement_cron_bug=True)


def _iterate_times(line: str, end: float) -> Iterator[float]:
    """Yield the run times of the cron `line` in [0, `end`)."""
    return takewhile(lambda time: time < end, _parse_cron(line, -1).all_next())
