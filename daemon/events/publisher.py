"""Passing a stream's events to its sink and its metrics, and keeping the latest for the dashboard."""

import time
from collections import Counter, deque
from collections.abc import Collection
from contextlib import ExitStack, closing
from weakref import WeakKeyDictionary, WeakSet

import msgspec

from tickcast.connectors.addresses import Address, open_sink
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.protocols import Sink
from tickcast.pipelines.partitions.queries import count_firing_alarms, list_firing_alarms
from tickcast.pipelines.partitions.state import PartitionState
from tickcast.pipelines.settings.event_rules import EVENT_TYPES, SEVERITIES, STALE, WARNING

from ..telemetry.metrics import StreamMetrics
from ..throttle import CpuThrottle
from .messages import Event, Notice, build_events

MAX_RECENT_EVENTS = 500  # of each severity, so that a stream's info events do not evict its warnings

# A sweep reads every series.
_MIN_SWEEP_INTERVAL_SECONDS = 0.5
_MAX_SWEEP_CPU_FRACTION = 0.002
_MAX_IDLE_INTERVALS = 2  # of idle time counted between two sweeps; a longer gap means that the stream was blocked

_encode = msgspec.json.Encoder().encode


class EventPublisher:
    def __init__(self, stream: str, metrics: StreamMetrics) -> None:
        self._stream = stream
        self._metrics = metrics
        self._sink: Sink | None = None
        self._recent_events: dict[bool, deque[tuple[int, Notice]]] = {
            is_warning: deque(maxlen=MAX_RECENT_EVENTS) for is_warning in (False, True)
        }
        # By state: its batch count, and the idle seconds since that changed.
        self._activity = WeakKeyDictionary[PartitionState, tuple[int, float]]()
        self._known_states = WeakSet[PartitionState]()
        self._idle_clock = 0.0  # monotonic time minus the thread's CPU time, at the latest sweep
        self._sweep_throttle = CpuThrottle(_MAX_SWEEP_CPU_FRACTION, _MIN_SWEEP_INTERVAL_SECONDS)

    def connect_sink(self, address: Address | None, kafka: KafkaSettings, exit_stack: ExitStack) -> None:
        self._sink = exit_stack.enter_context(closing(open_sink(address, kafka))) if address else None

    def publish_events(self, states: Collection[PartitionState], is_final: bool = False) -> None:
        """Publish the alarm changes of `states`. Called between batches, on the stream's thread."""
        if self._sweep_throttle.is_due() or is_final:
            with self._sweep_throttle.measure_run():
                self._sweep_alarms(states)
        for state in states:
            if notices := [Notice(series, *fields) for series, fields in state.drain_notices()]:
                self._publish_notices(notices)
            if state not in self._known_states:
                self._known_states.add(state)
                self._add_restored_events(state)

    def flush(self) -> None:
        if self._sink:
            self._sink.flush()

    def list_recent(self, series: str | None, warnings_only: bool, limit: int) -> list[tuple[int, Event]]:
        """Return the newest events first, each with its publication time in nanoseconds. Thread-safe."""
        entries = [*self._recent_events[True].copy(), *(() if warnings_only else self._recent_events[False].copy())]
        selected = sorted((entry for entry in entries if series in (None, entry[1].series)), reverse=True)[:limit]
        events = build_events(self._stream, [notice for _, notice in selected])
        return [(publish_time_ns, event) for (publish_time_ns, _), event in zip(selected, events, strict=True)]

    def _sweep_alarms(self, states: Collection[PartitionState]) -> None:
        # A partition is idle only while the stream could have polled it, not while the stream computes or is blocked.
        idle_clock = time.monotonic() - time.thread_time()
        polled_seconds = min(idle_clock - self._idle_clock, _MAX_IDLE_INTERVALS * self._sweep_throttle.interval_seconds)
        self._idle_clock = idle_clock
        for state in states:
            batch_count, idle_seconds = self._activity.get(state, (-1, 0.0))
            idle_seconds = idle_seconds + polled_seconds if batch_count == state.batch_count else 0.0
            self._activity[state] = state.batch_count, idle_seconds
            state.sweep_alarms(idle_seconds)
        self._metrics.stale_series.set(sum(count_firing_alarms(state, STALE) for state in states))

    def _add_restored_events(self, state: PartitionState) -> None:
        """List the events that were firing in the snapshot of `state`, without publishing them again."""
        restored = [Notice(series, *fields) for series, fields in list_firing_alarms(state, MAX_RECENT_EVENTS)]
        known_identities = {notice.identity for entries in self._recent_events.values() for _, notice in entries}
        for is_warning, entries in self._recent_events.items():
            # An event time in microseconds sorts before the nanoseconds of all that this process has published.
            added = [
                (notice.since, notice)
                for notice in restored
                if (notice.severity == WARNING) == is_warning and notice.identity not in known_identities
            ]
            self._recent_events[is_warning] = deque(sorted([*added, *entries]), maxlen=MAX_RECENT_EVENTS)

    def _publish_notices(self, notices: list[Notice]) -> None:
        if self._sink:
            self._sink.send(
                [notice.series for notice in notices], list(map(_encode, build_events(self._stream, notices)))
            )
        firing_counts = Counter((notice.type, notice.severity) for notice in notices if not notice.is_resolved)
        for (event_type, severity), count in firing_counts.items():
            self._metrics.events[EVENT_TYPES[event_type], SEVERITIES[severity]].inc(count)
        for publish_time_ns, notice in enumerate(notices, time.time_ns()):
            self._recent_events[notice.severity == WARNING].append((publish_time_ns, notice))
