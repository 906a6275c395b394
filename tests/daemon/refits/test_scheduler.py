from concurrent.futures import Future

import numpy as np
import pytest

from tickcast.daemon import throttle
from tickcast.daemon.config.schedule import parse_schedule
from tickcast.daemon.refits import scheduler
from tickcast.daemon.refits.worker_pool import GpuError, WorkerError
from tickcast.daemon.telemetry.metrics import Metrics, StreamMetrics
from tickcast.pipelines import Forecaster
from tickcast.pipelines.partitions.refit_queue import RefitQueue
from tickcast.pipelines.settings.models import MIN_FIT_OBSERVATIONS


class SchedulerHarness:
    """A RefitScheduler with a manual clock and a manual worker pool."""

    size = 1
    has_gpu_failed = False

    def __init__(self):
        self.now = 1e9
        self.jobs = []
        self.days = 0
        self.metrics = Metrics()
        self.random = np.random.default_rng(0)
        self.forecaster = Forecaster(kind="price", model="arfima-garch")
        self.queue = RefitQueue(self.forecaster)
        self.scheduler = scheduler.RefitScheduler(self.queue, self, StreamMetrics(self.metrics, "s"))

    def time(self):
        return self.now

    monotonic = time

    def thread_time(self):
        return 0.0

    def submit(self, job, cpu_only):
        assert cpu_only == self.has_gpu_failed
        self.jobs.append((job, Future()))
        return self.jobs[-1][1]

    def feed_days(self, names, days, spread=1.0):
        for _ in range(days):
            self.days += 1
            times = np.full(len(names), np.datetime64("2000-01-01") + np.timedelta64(self.days, "D"))
            self.forecaster.update(names, times, 100 + spread * self.random.standard_normal(len(names)))

    def run_jobs_after(self, seconds=1.0, fail=False):
        self.now += seconds
        self.scheduler.poll_jobs()
        while self.jobs:
            job, future = self.jobs.pop()
            if not future.cancelled():
                future.set_exception(WorkerError("died")) if fail else future.set_result(job())
            self.scheduler.poll_jobs()

    def count_refits(self, trigger, outcome="ok"):
        labels = {"stream": "s", "trigger": trigger, "outcome": outcome}
        return self.metrics.registry.get_sample_value("tickcast_refits_total", labels) or 0


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.setattr(scheduler, "time", scheduler_harness := SchedulerHarness())
    monkeypatch.setattr(throttle, "time", scheduler_harness)
    return scheduler_harness


def test_a_series_is_fitted_as_soon_as_it_has_enough_and_again_when_that_doubles(harness):
    harness.feed_days(["a"], MIN_FIT_OBSERVATIONS - 1)
    harness.run_jobs_after()
    assert harness.count_refits("first") == 0
    harness.feed_days(["a"], 1)
    harness.run_jobs_after()
    assert (harness.count_refits("first"), harness.count_refits("growth")) == (1, 0)
    harness.feed_days(["a"], MIN_FIT_OBSERVATIONS)
    harness.run_jobs_after()
    assert (harness.count_refits("first"), harness.count_refits("growth")) == (1, 1)


def test_the_schedule_skips_series_with_nothing_new(harness):
    harness.feed_days(["a", "b"], 50)
    harness.run_jobs_after()
    harness.feed_days(["b"], 1)
    for _ in range(2):
        harness.scheduler.request_refits(60)
        harness.run_jobs_after()
    assert harness.count_refits("schedule") == 1
    assert harness.scheduler.compute_model_age() == 0


def test_a_failed_fit_is_tried_again_on_the_schedule_and_not_before(harness):
    harness.feed_days(["a"], 50)
    harness.run_jobs_after(fail=True)
    harness.run_jobs_after()
    assert (harness.count_refits("first", "failed"), harness.count_refits("first")) == (1, 0)
    harness.scheduler.request_refits(60)
    harness.run_jobs_after()
    assert harness.count_refits("schedule") == 1


def test_one_shift_makes_one_refit(harness):
    harness.feed_days(["a"], 600)
    harness.run_jobs_after()
    for _ in range(30):
        harness.feed_days(["a"], 10, spread=6)
        harness.run_jobs_after()
    assert harness.count_refits("drift") == harness.forecaster.drift_events == 1


def test_scheduled_refits_are_spread_over_half_the_period(harness):
    harness.forecaster.refits.series_per_job = 10
    names = [f"series-{number}" for number in range(40)]
    harness.feed_days(names, 50)
    harness.run_jobs_after()
    harness.feed_days(names, 1)
    harness.now += 1
    harness.scheduler.request_refits(1.6)
    refit_counts = []
    for seconds in (0.01, 0.21, 0.21, 0.21):
        harness.run_jobs_after(seconds)
        refit_counts.append(harness.count_refits("schedule"))
    assert refit_counts == [10, 20, 30, 40]


def test_a_cancelled_job_is_ignored_and_requested_again(harness):
    harness.feed_days(["a"], 50)
    harness.scheduler.poll_jobs()
    harness.scheduler.cancel_jobs()
    harness.run_jobs_after()
    assert harness.count_refits("first") == 1


@pytest.mark.parametrize("refit", ["7d", "0 4 * * 0"])
def test_a_weekly_schedule_runs_in_a_daemon_that_restarts_daily(harness, refit):
    harness.feed_days(["a"], 100)
    harness.run_jobs_after()
    for _ in range(22):
        harness.scheduler.resume_schedule(parse_schedule(refit))
        harness.run_jobs_after()
        harness.scheduler.compute_model_age()
        harness.feed_days(["a"], 1)
        harness.now += 86_400
    assert harness.count_refits("schedule") == 3


def test_a_shorter_schedule_overrides_a_stored_due_time(harness):
    harness.feed_days(["a"], 50)
    harness.run_jobs_after()
    harness.feed_days(["a"], 1)
    harness.scheduler.resume_schedule(parse_schedule("7d"))
    harness.scheduler.request_refits(60)
    harness.run_jobs_after()
    assert harness.count_refits("schedule") == 1


def test_a_job_that_fails_on_the_gpu_is_split_for_the_cpu(harness):
    harness.forecaster.refits.series_per_fallback_job = 2
    harness.feed_days(list("abcde"), 50)
    harness.scheduler.poll_jobs()
    harness.has_gpu_failed = True
    harness.jobs.pop()[1].set_exception(GpuError("CUDA out of memory"))
    harness.run_jobs_after()
    assert (
        harness.queue.finished_job_count,
        harness.count_refits("first"),
        harness.count_refits("first", "failed"),
    ) == (3, 5, 0)


@pytest.mark.parametrize("model", ["lstm", "bpn"])
def test_a_fallback_job_is_no_larger_than_one_sized_without_a_gpu(monkeypatch, model):
    def create_refits(has_gpu):
        monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
        return Forecaster(kind="price", model=model).refits

    with_gpu, without_gpu = create_refits(True), create_refits(False)
    assert with_gpu.series_per_fallback_job <= without_gpu.series_per_job < with_gpu.series_per_job


def test_a_backlog_waits_for_a_first_fit_that_is_already_running_and_for_each_growth_refit(harness):
    def run_jobs():
        while harness.jobs:
            job, future = harness.jobs.pop()
            future.set_result(job())
        return True

    harness.feed_days(["a"], MIN_FIT_OBSERVATIONS)
    harness.scheduler.poll_jobs()
    times = np.datetime64("2001-01-01") + np.arange(2100).astype("m8[D]")
    with harness.scheduler.wait_for_fits(run_jobs, like_backtest=False):
        forecasts = harness.forecaster.update(
            ["a"] * len(times), times, 100 + harness.random.standard_normal(len(times))
        )
    versions, first_indices = np.unique(forecasts.version, return_index=True)
    assert versions.tolist() == (forecasts.seq[first_indices] - 1).tolist() == [32, 64, 128, 256, 512, 1024]
