"""Running a partition's refit jobs in the worker pool, and collecting their results."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from functools import partial

from tickcast.pipelines.batches import Array
from tickcast.pipelines.partitions.refit_queue import RefitJob, RefitQueue, RefitRequest

from ..config.schedule import Schedule
from ..telemetry.metrics import StreamMetrics
from ..throttle import CpuThrottle
from .worker_pool import GpuError, WorkerError, WorkerPool

log = logging.getLogger(__name__)

# A scan for due refits reads every series.
_MIN_SCAN_INTERVAL_SECONDS = 0.2
_MAX_SCAN_CPU_FRACTION = 0.001
_KEEP_ALIVE_INTERVAL_SECONDS = 0.1  # while a backlog waits for a fit; bounds the API's response time


class RefitScheduler:
    def __init__(self, queue: RefitQueue, pool: WorkerPool, metrics: StreamMetrics) -> None:
        self._queue = queue
        self._pool = pool
        self._metrics = metrics
        self._jobs: dict[Future[list[Array]], RefitJob] = {}  # in order of submission
        self._scan_throttle = CpuThrottle(_MAX_SCAN_CPU_FRACTION, _MIN_SCAN_INTERVAL_SECONDS)

    def request_refits(self, period_seconds: float) -> None:
        """Request a refit of every series with unfitted observations. The schedule runs again in `period_seconds`."""
        self._queue.request_refits(period_seconds, time.time())

    def resume_schedule(self, schedule: Schedule) -> None:
        """After a restore: request the refits that `schedule` would have run, had the process not been restarted."""
        self._queue.resume_schedule(schedule.compute_due_times, time.time())

    def compute_model_age(self) -> float:
        return self._queue.compute_model_age(time.time())

    def wait_for_fits(self, keep_waiting: Callable[[], bool], like_backtest: bool) -> AbstractContextManager[None]:
        """Inside this block a series waits for its first fit and growth refits, or for each refit of a backtest.

        `keep_waiting` is called throughout a wait. If it returns False, forecasting continues without the fit.
        """
        refit_rows = partial(self._refit_and_wait, keep_waiting=keep_waiting)
        return self._queue.refit_inline(refit_rows, self._jobs.values(), like_backtest)

    def poll_jobs(self) -> None:
        """Install finished fits and start the next job. Called between batches; never blocks."""
        self._collect_results()
        if len(self._jobs) < self._pool.size and self._scan_throttle.is_due():
            with self._scan_throttle.measure_run():
                request = self._queue.find_next_request(time.time())
            if request:
                self._start_job(request)
                self._scan_throttle.reset_delay()

    def cancel_jobs(self) -> None:
        """Discard the jobs that are running, or were when a snapshot was taken, and request them again."""
        for future in self._jobs:
            future.cancel()
        self._jobs.clear()
        self._queue.requeue_running_rows(time.time())

    def _refit_and_wait(self, rows: Array, keep_waiting: Callable[[], bool]) -> None:
        """Background jobs are awaited too, so that no older fit is installed over a newer one."""
        job_size = math.ceil(len(rows) / self._pool.size)
        while (request := self._queue.find_inline_request(rows, job_size)) or self._jobs:
            if request and len(self._jobs) < self._pool.size:
                self._start_job(request)
                continue
            wait(self._jobs, _KEEP_ALIVE_INTERVAL_SECONDS, FIRST_COMPLETED)
            self._collect_results()
            if not keep_waiting():
                return

    def _start_job(self, request: RefitRequest) -> None:
        cpu_only = self._pool.has_gpu_failed
        job = self._queue.start_job(request, cpu_only, time.time())
        self._jobs[self._pool.submit(job.create_task(), cpu_only)] = job

    def _collect_results(self) -> None:
        for future in [future for future in self._jobs if future.done()]:
            job = self._jobs.pop(future)
            self._scan_throttle.reset_delay()
            if isinstance(future.exception(), GpuError):
                self._queue.requeue_job(job, time.time())
            else:
                self._finish_job(job, future)

    def _finish_job(self, job: RefitJob, future: Future[list[Array]]) -> None:
        log_fields = {"stream": self._metrics.stream, "trigger": job.trigger}
        try:
            results = future.result()
        except WorkerError as error:
            log.warning("refit failed", extra=log_fields | {"cause": str(error)})
            results = None
        summary = self._queue.finish_job(job, results)
        self._metrics.count_refits(job.trigger, summary, time.time() - job.start_time)
        log.debug("refitted", extra=log_fields | summary._asdict())
