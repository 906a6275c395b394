"""Refreshing a stream's gauges, at a bounded CPU cost."""

from collections.abc import Collection
from weakref import ref

from tickcast.pipelines.partitions.metric_queries import SeriesSelection, summarize_partitions

from ..telemetry.metrics import StreamMetrics
from ..throttle import CpuThrottle
from .partition import Partition

_MAX_CPU_FRACTION = 0.002  # for the gauges that read every series


class GaugeUpdater:
    def __init__(self, metrics: StreamMetrics, selection: SeriesSelection) -> None:
        self._metrics = metrics
        self._selection = selection
        self._summarized_revisions: object = None
        self._throttle = CpuThrottle(_MAX_CPU_FRACTION)

    def update_gauges(self, partitions: Collection[Partition], source_lag: float) -> None:
        self._metrics.lag.set(source_lag)
        self._metrics.partitions.set(len(partitions))
        if self._throttle.is_due():
            with self._throttle.measure_run():
                self._update_series_gauges(partitions)

    def _update_series_gauges(self, partitions: Collection[Partition]) -> None:
        self._metrics.model_age.set(max((partition.refits.compute_model_age() for partition in partitions), default=0))
        states = [partition.state for partition in partitions]
        if (revisions := [(ref(state), state.revision) for state in states]) != self._summarized_revisions:
            self._metrics.publish_summary(summarize_partitions(states, self._selection))
            self._summarized_revisions = revisions
