"""A refit as a job that can run in another process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..settings.models import MIN_FIT_OBSERVATIONS

SERIES_PER_JOB = 256  # at most; bounds the data copied for one job
_TARGET_JOB_SECONDS = 20  # far below a worker's timeout

# A replay refits a series when it has grown by a quarter, since a short series' estimates change fastest.
_REFIT_GROWTH_DIVISOR = 4
_MIN_REFIT_INTERVAL = 8  # observations
_MAX_REFIT_INTERVAL = 250  # about a year of trading days


@dataclass(frozen=True, kw_only=True)
class FitJob:
    """`tasks` may run in any process. The other fields record each row's state when the job was created."""

    tasks: list[Callable[[], Array]]
    rows: Array
    counts: Array
    versions: Array
    generations: Array


class FitSummary(NamedTuple):
    """Numbers of series."""

    fitted: int = 0
    failed: int = 0
    cold_starts: int = 0
    warm_starts: int = 0


def compute_next_refit_count(count_at_attempt: Array) -> Array:
    """Return the observation count at which a replay refits next."""
    interval = np.clip(count_at_attempt // _REFIT_GROWTH_DIVISOR, _MIN_REFIT_INTERVAL, _MAX_REFIT_INTERVAL)
    return np.maximum(count_at_attempt + interval, MIN_FIT_OBSERVATIONS)


def compute_series_per_job(seconds_per_series: float) -> int:
    return max(int(_TARGET_JOB_SECONDS / max(seconds_per_series, _TARGET_JOB_SECONDS / SERIES_PER_JOB)), 1)


def run_tasks(tasks: list[Callable[[], Array]]) -> list[Array]:
    return [task() for task in tasks]
