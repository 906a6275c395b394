"""Exposing a stream's partitions to the dashboard and the gauges, within a bounded fraction of the stream's time."""

from collections.abc import Callable
from concurrent.futures import Future

from tickcast.connectors.protocols import Source
from tickcast.pipelines.partitions.metric_queries import SeriesSelection
from tickcast.pipelines.partitions.state import PartitionState

from ..config.streams import StreamConfig
from ..telemetry.metrics import StreamMetrics
from .gauge_updater import GaugeUpdater
from .partition import AssignedPartitions
from .request_queue import RequestQueue
from .series_cache import SeriesTableCache


class StreamInspector:
    """`series_cache` and `submit_query` are thread-safe. The stream's thread calls the other methods."""

    def __init__(self, config: StreamConfig, partitions: AssignedPartitions, metrics: StreamMetrics) -> None:
        self._partitions = partitions
        self._requests = RequestQueue()
        self._gauge_updater = GaugeUpdater(metrics, SeriesSelection(config.watch, config.watch_worst))
        level_count = len(config.settings.levels)
        self.series_cache = SeriesTableCache(config.name, level_count, self._requests, partitions.list_states)

    def submit_query[Response](self, query: Callable[[list[PartitionState]], Response]) -> Future[Response]:
        """Run `query` on the stream's thread. See `RequestQueue.submit_request`."""
        return self._requests.submit_request(lambda: query(self._partitions.list_states()))

    def process_requests(self) -> None:
        self._requests.process_requests()

    def update_gauges(self, source: Source) -> None:
        self._gauge_updater.update_gauges(self._partitions.values(), source.get_lag())
