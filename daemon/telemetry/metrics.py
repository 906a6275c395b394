"""Prometheus metrics, labelled by stream. docs/metrics.md describes them."""

from collections.abc import Sequence
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.metrics import MetricWrapperBase

from tickcast.pipelines.partitions.metric_queries import StreamSummary
from tickcast.pipelines.partitions.refit_queue import FitSummary
from tickcast.pipelines.settings.event_rules import EVENT_TYPES, SEVERITIES

from .series_metrics import SeriesGauges

_LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_REFIT_BUCKETS = (0.01, 0.05, 0.25, 1, 5, 20, 60, 300)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, ["stream", *labels], "tickcast", registry=registry)

        def create_gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(name, description, ["stream", *labels], "tickcast", registry=registry)

        def create_histogram(name: str, description: str, buckets: Sequence[float]) -> Histogram:
            return Histogram(name, description, ["stream"], "tickcast", registry=registry, buckets=buckets)

        self.ticks = create_counter("ticks", "Ticks decoded.")
        self.forecasts = create_counter("forecasts", "Forecast messages published.")
        self.rejects = create_counter("rejects", "Records sent to the dead-letter sink.", "reason")
        self.skipped = create_counter("skipped", "Records and ticks that need no forecast.", "reason")
        self.refits = create_counter("refits", "Series refitted in the background.", "trigger", "outcome")
        self.net_trainings = create_counter("net_trainings", "Residual nets or learned models trained.", "start")
        self.drift_events = create_counter("drift_events", "Drift events.")
        self.restarts = create_counter("restarts", "Times the stream started again from its last commit.")
        self.restores = create_counter("restores", "Partitions taken up, by where their state came from.", "state")
        self.gaps = create_counter("input_gaps", "Times that lost input or state began a new epoch.")
        self.snapshots = create_counter("snapshots", "Snapshots written, not written, or found unusable.", "outcome")
        self.expired = create_counter("expired_series", "Series forgotten for being idle.")
        self.split = create_counter("split_series", "Series found to arrive on two partitions.")
        self.partitions = create_gauge("partitions", "Input partitions held.")
        self.last_snapshot = create_gauge("last_snapshot_timestamp_seconds", "When the latest snapshot was written.")
        self.events = create_counter("events", "Events that fired or grew more severe.", "type", "severity")
        self.stale_series = create_gauge("stale_series", "Series whose next tick is overdue.")
        self.drifting_series = create_gauge("drifting_series", "Series with a drift warning that has not resolved.")
        self.latency = create_histogram(
            "latency_seconds", "From a batch's arrival to its hand-over to the sink.", _LATENCY_BUCKETS
        )
        self.refit_duration = create_histogram(
            "refit_duration_seconds", "From a refit job's start to its swap.", _REFIT_BUCKETS
        )
        self.ready = create_gauge(
            "ready", "1 while the stream is forecasting, 0 while it starts or waits out an outage."
        )
        self.lag_records = create_gauge("source_lag_records", "Kafka records not yet read.")
        self.lag_bytes = create_gauge("source_lag_bytes", "Bytes of a file not yet read.")
        self.refit_period = create_gauge("refit_period_seconds", "Time between scheduled refits.")
        self.outcomes = create_gauge("scored_outcomes", "Recent outcomes that coverage and skill rest on.", "horizon")
        self.coverage_target = create_gauge("coverage_target_ratio", "Share that the interval should cover.", "level")
        self.last_tick = create_gauge("last_tick_timestamp_seconds", "When the latest tick arrived.")
        self.series = create_gauge("series", "Series held.", "status")
        self.model_age = create_gauge("model_age_seconds", "The longest that an observation has waited for a refit.")
        self.net_live = create_gauge(
            "net_live_ratio", "Share of series with a live residual net or a fitted learned model."
        )
        self.coverage = create_gauge(
            "coverage_ratio", "Share of recent outcomes inside the interval.", "horizon", "level"
        )
        self.skill = create_gauge("skill_ratio", "1 - recent RMSE over that of no-change; median of series.", "horizon")
        self.last_reload = Gauge(
            "tickcast_config_last_reload_successful", "0 if the latest reload was refused.", registry=registry
        )
        self.last_reload.set(1)
        self.series_gauges = SeriesGauges()

    def remove_stream(self, stream: str, include_counters: bool) -> None:
        """Remove the gauges of `stream`, and with `include_counters` its counters and histograms too."""
        self.series_gauges.by_stream.pop(stream, None)
        for metric in vars(self).values():
            if isinstance(metric, MetricWrapperBase if include_counters else Gauge) and metric is not self.last_reload:
                metric.remove_by_labels({"stream": stream})


class StreamMetrics:
    def __init__(self, metrics: Metrics, stream: str, lag_unit: str = "bytes") -> None:
        self._families = metrics
        self.stream = stream
        self._ticks = metrics.ticks.labels(stream)
        self._forecasts = metrics.forecasts.labels(stream)
        self._latency = metrics.latency.labels(stream)
        self._last_tick = metrics.last_tick.labels(stream)
        self.drift_events = metrics.drift_events.labels(stream)
        self.stale_series = metrics.stale_series.labels(stream)
        self.lag = (metrics.lag_records if lag_unit == "records" else metrics.lag_bytes).labels(stream)
        self.ready = metrics.ready.labels(stream)
        self.model_age = metrics.model_age.labels(stream)
        self._restarts = metrics.restarts.labels(stream)
        self.gaps = metrics.gaps.labels(stream)
        self.expired = metrics.expired.labels(stream)
        self.split = metrics.split.labels(stream)
        self.partitions = metrics.partitions.labels(stream)
        self.last_snapshot = metrics.last_snapshot.labels(stream)
        self.snapshots = {
            outcome: metrics.snapshots.labels(stream, outcome) for outcome in ("written", "failed", "unusable")
        }
        self.restores = {source: metrics.restores.labels(stream, source) for source in ("new", "snapshot", "rebuilt")}
        # rate() misses a counter's first increment unless it was scraped at 0.
        metrics.rejects.labels(stream, "malformed")
        self.events = {
            labels: metrics.events.labels(stream, *labels) for labels in product(EVENT_TYPES, SEVERITIES[1:])
        }
        self.count_refits("schedule", FitSummary(), None)

    def publish_settings(self, refit_period: float, levels: Sequence[float]) -> None:
        """Publish the settings that alerts compare with."""
        self._families.refit_period.labels(self.stream).set(refit_period)
        for level in levels:
            self._families.coverage_target.labels(self.stream, level).set(level)

    def count_restart(self) -> None:
        """A restart revokes every partition."""
        self._restarts.inc()
        self.partitions.set(0)

    def count_batch(self, tick_count: int, latency_seconds: float) -> None:
        self._ticks.inc(tick_count)
        self._latency.observe(latency_seconds)
        if tick_count:
            self._last_tick.set_to_current_time()

    def count_forecasts(self, forecast_count: int) -> None:
        self._forecasts.inc(forecast_count)

    def count_unused(self, rejects: dict[str, int], skipped: dict[str, int]) -> None:
        for counter, counts in ((self._families.rejects, rejects), (self._families.skipped, skipped)):
            for reason, count in counts.items():
                counter.labels(self.stream, reason).inc(count)

    def count_refits(self, trigger: str, summary: FitSummary, seconds: float | None) -> None:
        self._families.refits.labels(self.stream, trigger, "ok").inc(summary.fitted)
        self._families.refits.labels(self.stream, trigger, "failed").inc(summary.failed)
        self._families.net_trainings.labels(self.stream, "cold").inc(summary.cold_starts)
        self._families.net_trainings.labels(self.stream, "warm").inc(summary.warm_starts)
        if seconds is not None:
            self._families.refit_duration.labels(self.stream).observe(seconds)

    def publish_summary(self, summary: StreamSummary) -> None:
        """Set the gauges that aggregate the stream's series, and those of the selected series."""
        families, stream = self._families, self.stream
        for status, count in summary.status_counts.items():
            families.series.labels(stream, status).set(count)
        families.drifting_series.labels(stream).set(summary.drifting_count)
        if summary.live_net_ratio is None:  # the partitions may have moved to another replica
            families.series_gauges.by_stream.pop(stream, None)
            for gauge in (families.net_live, families.outcomes, families.coverage, families.skill):
                gauge.remove_by_labels({"stream": stream})
            return
        families.net_live.labels(stream).set(summary.live_net_ratio)
        families.series_gauges.by_stream[stream] = summary.samples
        for (horizon, level), coverage in summary.coverages.items():
            families.coverage.labels(stream, horizon, level).set(coverage)
        for horizon, skill in summary.median_skills.items():
            families.skill.labels(stream, horizon).set(skill)
        for horizon, outcome_count in summary.outcome_counts.items():
            families.outcomes.labels(stream, horizon).set(outcome_count)
