"""Sending a stream's forecasts and dead letters, and counting them."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Container
from functools import partial

import numpy as np

from tickcast.connectors.encoding.json_messages import encode_forecasts, encode_rejects
from tickcast.connectors.protocols import ForecastSink, Sink
from tickcast.pipelines.batches import Forecasts, Reject
from tickcast.pipelines.partitions.state import ProcessResult

from ..config.streams import StreamConfig
from ..telemetry.metrics import StreamMetrics

log = logging.getLogger(__name__)

_REJECT_LOG_INTERVAL_SECONDS = 10.0  # the dead-letter sink receives every reject


class Publisher:
    def __init__(self, config: StreamConfig, sink: Sink, dead_letters: Sink, metrics: StreamMetrics) -> None:
        self._config = config
        self._sink = sink
        self._dead_letters = dead_letters
        self._metrics = metrics
        self._next_reject_log_time = 0.0
        self._forecast_sink = sink if isinstance(sink, ForecastSink) else None
        self._deferred: dict[int, list[Callable[[], None]]] = {}
        self._queue: list[Callable[[], None]] | None = None
        self._published_seqs: dict[tuple[str, int], int] = {}

    def defer_output(self, partition: int) -> None:
        """Until `publish_deferred`, queue what follows as this partition's, so that no transaction is opened."""
        self._queue = self._deferred.setdefault(partition, [])

    def publish_deferred(self, owned_partitions: Container[int]) -> None:
        """The output of other partitions is dropped, since their new owners publish it."""
        deferred = self._deferred
        self._deferred = {}
        self._queue = None
        for partition, calls in deferred.items():
            for call in calls if partition in owned_partitions else ():
                call()

    def skip_published(self, published_seqs: dict[tuple[str, int], int]) -> None:
        """`published_seqs` gives, by (series, epoch), the last `seq` that the sink already holds."""
        self._published_seqs |= published_seqs

    def publish_result(self, result: ProcessResult) -> None:
        if self._queue is not None:
            self._queue.append(partial(self.publish_result, result))
            return
        forecasts, settings = result.forecasts, self._config.settings
        if self._published_seqs:
            forecasts = self._filter_unpublished(forecasts)
        arguments = forecasts, self._config.name, settings.model, settings.horizons, settings.levels
        if self._forecast_sink:
            self._forecast_sink.send_forecasts(*arguments)
        else:
            self._sink.send(forecasts.series.tolist(), encode_forecasts(*arguments))
        self._metrics.count_forecasts(len(forecasts))
        self.publish_rejects(result.rejects, result.skipped)

    def publish_rejects(self, rejects: list[Reject], skipped: dict[str, int]) -> None:
        if not (rejects or skipped):
            return
        if self._queue is not None:
            self._queue.append(partial(self.publish_rejects, rejects, skipped))
            return
        stream = self._config.name
        self._dead_letters.send([stream] * len(rejects), encode_rejects(rejects, stream))
        self._metrics.count_unused(Counter(reject.reason for reject in rejects), skipped)
        if rejects and time.monotonic() >= self._next_reject_log_time:
            self._next_reject_log_time = time.monotonic() + _REJECT_LOG_INTERVAL_SECONDS
            log_fields = {
                "reason": rejects[0].reason,
                "detail": rejects[0].detail,
                "to": str(self._config.dead_letters),
            }
            log.warning("record rejected", extra={"stream": stream, **log_fields})

    def flush(self) -> None:
        self._sink.flush()
        self._dead_letters.flush()

    def _filter_unpublished(self, forecasts: Forecasts) -> Forecasts:
        identities = zip(forecasts.series.tolist(), forecasts.epoch.tolist(), strict=True)
        is_new = forecasts.seq > np.array([self._published_seqs.get(identity, 0) for identity in identities])
        if is_new.all():
            return forecasts
        self._metrics.count_unused({}, {"already_published": int((~is_new).sum())})
        return forecasts[is_new]
