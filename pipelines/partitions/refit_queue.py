"""Which of a partition's series need a refit, and in which order. The caller runs the jobs and supplies the clock."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..engine import fit_jobs
from ..engine.fit_jobs import FitSummary
from ..engine.inline_refits import InlineRefits
from ..forecaster import Forecaster
from ..settings.models import MIN_FIT_OBSERVATIONS
from ..state.columns import Columns, define_record
from ..state.observations import WINDOW_LENGTH

__all__ = ["FitSummary", "RefitJob", "RefitQueue", "RefitRequest"]

_SPREAD_SECONDS_PER_SERIES = 0.02  # staggers scheduled refits, so that they do not arrive as one burst
_MAX_SPREAD_FRACTION = 0.5  # of the schedule's period, which leaves time to finish before the next run
_NEVER = np.iinfo(np.int64).max

# Unix times, so that they stay valid after a restart.
_REFIT_TIMES = define_record(
    due_time=np.float64,  # from which a scheduled refit may start; 0 if none is requested
    fit_time=np.float64,
    up_to_date_time=np.float64,  # when the fit was last found to cover every observation
    is_running=np.bool_,
)


class RefitRequest(NamedTuple):
    rows: Array  # in order of priority
    trigger: str


class RefitJob(NamedTuple):
    fit_job: fit_jobs.FitJob
    trigger: str
    start_time: float

    def create_task(self) -> Callable[[], list[Array]]:
        """Return a picklable callable that computes the results for `RefitQueue.finish_job`."""
        return partial(fit_jobs.run_tasks, self.fit_job.tasks)


class RefitQueue:
    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._coordinator = forecaster.refits
        self._state = forecaster.table.attach_columns("RefitPlanner", Columns(times=_REFIT_TIMES))
        self.finished_job_count = 0

    def request_refits(self, period_seconds: float, now: float) -> None:
        """Request a refit of every series with unfitted observations, staggered by job."""
        due_times = self._times["due_time"]
        rows = np.flatnonzero((self._coordinator.count_since_fit() > 0) & ((due_times == 0) | (due_times > now)))
        job_size = self._coordinator.series_per_job
        seconds_per_series = min(_SPREAD_SECONDS_PER_SERIES, period_seconds * _MAX_SPREAD_FRACTION / max(len(rows), 1))
        due_times[rows] = now + np.arange(len(rows)) // job_size * (seconds_per_series * job_size)

    def resume_schedule(self, compute_due_times: Callable[[Array, float], Array], now: float) -> None:
        """`compute_due_times` takes the time of each series' oldest unfitted observation, and `now`."""
        stored_times = self._times["due_time"]
        due_times = compute_due_times(self._update_waiting_since(now), now)
        is_earlier = (self._coordinator.count_since_fit() > 0) & ((stored_times == 0) | (due_times < stored_times))
        stored_times[is_earlier] = due_times[is_earlier]

    def compute_model_age(self, now: float) -> float:
        """Return the longest that an observation has waited for a fit, in seconds. An idle series' fit does not age."""
        return now - self._update_waiting_since(now).min(initial=now)

    def find_next_request(self, now: float) -> RefitRequest | None:
        """Return the rows of the most urgent trigger, least recently fitted first."""
        records, times = self._coordinator.records, self._times
        attempt_counts = records["count_at_attempt"]
        is_eligible = (self._coordinator.count_since_fit() > 0) & ~times["is_running"]
        masks_by_trigger = {
            "first": attempt_counts == 0,
            "drift": records["has_drifted"],
            "growth": attempt_counts + self._coordinator.count_since_attempt()
            >= _compute_growth_counts(attempt_counts),
            "schedule": (times["due_time"] > 0) & (times["due_time"] <= now),
        }
        for trigger, is_requested in masks_by_trigger.items():
            if len(rows := np.flatnonzero(is_requested & is_eligible)):
                return RefitRequest(rows[np.argsort(times["fit_time"][rows], kind="stable")], trigger)
        return None

    def find_inline_request(self, due_rows: Array, max_row_count: int) -> RefitRequest | None:
        """Return those of `due_rows` that still need a job, first fits before growth refits."""
        rows = due_rows[(self._coordinator.count_since_attempt()[due_rows] > 0) & ~self._times["is_running"][due_rows]]
        is_first = self._coordinator.records["count_at_attempt"][rows] == 0
        if is_first.any():
            return RefitRequest(rows[is_first][:max_row_count], "first")
        return RefitRequest(rows[:max_row_count], "growth") if len(rows) else None

    def refit_inline(
        self, refit_rows: Callable[[Array], None], running_jobs: Iterable[RefitJob], like_backtest: bool
    ) -> AbstractContextManager[None]:
        """Inside this block, forecasting calls `refit_rows` for first fits and growth refits, or as a backtest refits.

        `running_jobs` must be a live view of the unfinished jobs.
        """
        compute_due_counts: Callable[[Array], Array] = partial(self._compute_backlog_counts, running_jobs)
        if like_backtest:
            compute_due_counts = self._coordinator.compute_replay_counts
        return self._forecaster.refitting_with(InlineRefits(compute_due_counts, refit_rows, lazy=not like_backtest))

    def start_job(self, request: RefitRequest, cpu_only: bool, now: float) -> RefitJob:
        """Take as many of the request's first rows as one job can fit before its timeout."""
        coordinator = self._coordinator
        rows = request.rows[: coordinator.series_per_fallback_job if cpu_only else coordinator.series_per_job]
        self._times["due_time"][rows] = 0
        self._times["is_running"][rows] = True
        return RefitJob(coordinator.create_job(rows), request.trigger, now)

    def finish_job(self, job: RefitJob, results: list[Array] | None) -> FitSummary:
        """Install `results`, which are None if the job failed."""
        summary = self._coordinator.apply_results(job.fit_job, results)
        rows = job.fit_job.rows
        is_installed = self._coordinator.records["count_at_fit"][rows] == job.fit_job.counts
        self._times["is_running"][rows] = False
        self._times["fit_time"][rows[is_installed]] = job.start_time
        self.finished_job_count += 1
        return summary

    def requeue_job(self, job: RefitJob, now: float) -> None:
        self._requeue_rows(job.fit_job.rows, now)

    def requeue_running_rows(self, now: float) -> None:
        """This includes rows that were running in a snapshot, or in the partition from which they were copied."""
        self._requeue_rows(np.flatnonzero(self._times["is_running"]), now)

    @property
    def _times(self) -> Array:
        return self._state.times[: len(self._coordinator.records)]

    def _update_waiting_since(self, now: float) -> Array:
        """Return the time since which each series has had observations that its fit does not cover."""
        times = self._times
        times["up_to_date_time"][(self._coordinator.count_since_fit() == 0) | (times["up_to_date_time"] == 0)] = now
        return np.maximum(times["fit_time"], times["up_to_date_time"])

    def _requeue_rows(self, rows: Array, now: float) -> None:
        records = self._coordinator.records
        records["count_at_attempt"][rows] = records["count_at_fit"][rows]
        self._times["is_running"][rows] = False
        self._times["due_time"][rows] = now

    def _compute_backlog_counts(self, running_jobs: Iterable[RefitJob], rows: Array) -> Array:
        """A row whose first fit or growth refit is already running is due at once, so that it waits for the result."""
        due_counts = _compute_growth_counts(self._coordinator.records["count_at_attempt"][rows])
        for job in running_jobs:
            if job.trigger in ("first", "growth"):
                due_counts[np.isin(rows, job.fit_job.rows)] = 0
        return due_counts


def _compute_growth_counts(attempt_counts: Array) -> Array:
    """Return the observation count of each series' first fit or next growth refit, from that of its latest attempt."""
    return np.where(attempt_counts < WINDOW_LENGTH, np.maximum(2 * attempt_counts, MIN_FIT_OBSERVATIONS), _NEVER)
