"""Following series across a topic's partitions: adopting moved ones, retiring old copies, and flagging splits."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import NamedTuple

from tickcast.pipelines.batches import NAT, Ticks
from tickcast.pipelines.partitions.placement import SeriesCopy
from tickcast.pipelines.partitions.state import ProcessResult

from ..recovery.checkpointer import RestorePlan
from ..recovery.kafka_checkpointer import KafkaCheckpointer
from ..recovery.series_index import SeriesIndex
from ..telemetry.metrics import StreamMetrics
from ..throttle import CpuThrottle
from .handovers import Handovers
from .partition import Partition

log = logging.getLogger(__name__)

_MIN_INTERVAL_SECONDS = 0.9  # between comparisons; just under the commit interval
_MAX_CPU_FRACTION = 0.02  # of the stream's time; comparisons of many series run less often
_IDLE_REFRESH_SECONDS = 1.9  # between listings of the store, while no series is on two partitions
# A split has ended when one copy has had no tick for this long, while another made this many observations.
_SPLIT_END_SECONDS = 30.0
_SPLIT_END_OBSERVATIONS = 20
_MAX_LOGGED_NAMES = 10  # keeps a log line short when a whole partition moves


class _IdlePeriod(NamedTuple):
    """Since when a copy of a split series has had no tick."""

    last_time: int
    start_time: float
    other_seq: int  # the highest `seq` of the other copies then


class SeriesMover:
    """docs/kafka.md describes the rules. Only the stream's thread calls this."""

    def __init__(
        self,
        checkpointer: KafkaCheckpointer,
        partitions: Mapping[int, Partition],
        build_partition: Callable[[RestorePlan], Partition],
        publish_result: Callable[[ProcessResult], None],
        metrics: StreamMetrics,
    ) -> None:
        def restore_partition(number: int) -> Partition | None:
            plan = checkpointer.load_latest_snapshot(number)
            return build_partition(plan) if plan.snapshot else None

        self._source = checkpointer.source
        self._store = checkpointer.series_indexes
        self._partitions = partitions
        self._publish_result = publish_result
        self._metrics = metrics
        self._handovers = Handovers(self._source, self._store, partitions, restore_partition, metrics.stream)
        self._copies: dict[int, dict[str, SeriesCopy]] = {}  # of the series that another partition holds too
        self._idle_periods: dict[tuple[int, str], _IdlePeriod] = {}
        self._retirement_offsets: dict[int, int] = {}
        self._compared_series: dict[int, Set[str]] = {}
        self._throttle = CpuThrottle(_MAX_CPU_FRACTION, _MIN_INTERVAL_SECONDS)
        self._next_refresh_time = 0.0
        self._is_write_due = False
        self._source.is_admissible = self._is_admissible

    def handle_assignment(self) -> None:
        if self._source.topic.partition_count > 1:
            self._store.start_refresh(wait=True)
        self._compared_series = {}
        self._throttle.reset_delay()

    @contextmanager
    def receive_series(self, number: int, ticks: Ticks, is_replay: bool) -> Iterator[None]:
        """Wraps the processing of `ticks`. Adopts those of their series that another partition holds."""
        first_times = self._find_new_series(number, ticks)
        for origin, names in self._find_origins(number, first_times).items():
            self._adopt_series(number, origin, {name: first_times[name] for name in names}, is_replay)
        yield
        self._partitions[number].state.record_arrivals(first_times, self._source.topic.partition_count)

    def compare_partitions(self, force: bool = False) -> None:
        """Call before a commit."""
        if force or self._throttle.is_due():
            with self._throttle.measure_run():
                self._run_comparison()

    def _run_comparison(self) -> None:
        start_time = time.monotonic()
        has_copies = any(self._copies.values())
        is_due = has_copies or len(self._handovers) > 0 or start_time >= self._next_refresh_time
        if is_due and self._source.topic.partition_count > len(self._partitions):
            self._store.start_refresh()
            self._next_refresh_time = start_time + _IDLE_REFRESH_SECONDS
        self._handovers.drop_expired()
        self._handovers.answer_requests()
        series: dict[int, Set[str]] = {number: index.series for number, index in self._store.indexes.items()}
        series |= {number: partition.state.series_names for number, partition in self._partitions.items()}
        if has_copies or series != self._compared_series:
            self._compare_copies(series)
            self._compared_series = series
        self._is_write_due = True

    def write_indexes(self) -> None:
        """Call after a commit. An index waits for a requested snapshot, because other replicas act on it."""
        if not self._is_write_due:
            return
        self._is_write_due = False
        for number, partition in self._partitions.items():
            if not partition.is_snapshot_requested:
                index = SeriesIndex(
                    partition.state.series_names,
                    self._copies.get(number, {}),
                    self._handovers.get_requests(number),
                    self._handovers.responses.get(number, frozenset()),
                )
                self._store.start_write(number, index)

    def _is_admissible(self, number: int, ticks: Ticks, last_offset: int) -> bool:
        origins = self._find_origins(number, self._find_new_series(number, ticks))
        are_ready = [self._handovers.is_ready(number, origin, last_offset) for origin in origins]  # starts each one
        return all(are_ready)

    def _find_new_series(self, number: int, ticks: Ticks) -> dict[str, int]:
        return self._partitions[number].state.find_new_series(ticks) if self._source.topic.partition_count > 1 else {}

    def _find_origins(self, number: int, names: Collection[str]) -> dict[int, list[str]]:
        """Return those of `names` that other partitions hold, by partition."""
        if not names:
            return {}
        indexes = self._store.indexes.items()
        matches = {origin: [name for name in names if name in index.series] for origin, index in indexes}
        matches |= {origin: partition.state.filter_names(names) for origin, partition in self._partitions.items()}
        return {origin: matched for origin, matched in matches.items() if matched and origin != number}

    def _adopt_series(self, number: int, origin: int, first_times: dict[str, int], is_replay: bool) -> None:
        partition, partition_count = self._partitions[number], self._source.fetch_partition_count()
        old_partition, is_caught_up = self._handovers.open_origin(number, origin)
        if old_partition is None:
            return
        copies = old_partition.state.describe_copies(first_times)
        adopted = partition.state.describe_copies(copies)  # from another origin, if the series has several old copies
        moved = {
            name: copy
            for name, copy in copies.items()
            # A copy with later ticks is no predecessor, unless partitions were added since it began.
            if (first_times[name] == NAT or copy.last_time <= first_times[name])
            or (copy.partition_count < partition_count and not is_replay)
            if name not in adopted or copy.move_count >= adopted[name].move_count
        }
        if moved:
            partition.adopt_series(old_partition, moved, first_times, partition_count)
            self._log_series("series moved", logging.INFO, number, moved, origin=origin)
        new_copies = partition.state.describe_copies(moved)
        split = {name for name in new_copies if copies[name].is_split_with(new_copies[name])}
        split |= {name for name in copies.keys() - moved.keys() if copies[name].first_time <= first_times[name]}
        self._set_split_series(number, partition.state.split_series | split)
        if is_caught_up and (retired := new_copies.keys() - split):
            self._retire_series(origin, retired, adopted=retired)
        self._compared_series = {}

    def _compare_copies(self, series: dict[int, Set[str]]) -> None:
        self._copies = {}
        for number, partition in self._partitions.items():
            overlaps = (series[number] & names for other, names in series.items() if other != number)
            self._copies[number] = partition.state.describe_copies(set[str]().union(*overlaps))
        all_copies = {number: index.copies for number, index in self._store.indexes.items()} | self._copies
        by_name: dict[str, dict[int, SeriesCopy]] = defaultdict(dict)
        for number, copies in all_copies.items():
            for name, copy in copies.items():
                by_name[name][number] = copy
        self._idle_periods = {
            key: value for key, value in self._idle_periods.items() if key[1] in self._copies.get(key[0], ())
        }
        for number in self._partitions:
            self._classify_copies(number, by_name)

    def _classify_copies(self, number: int, by_name: dict[str, dict[int, SeriesCopy]]) -> None:
        split, superseded, adopted = set(), set(), set()
        for name, copy in self._copies[number].items():
            others = [other for holder, other in by_name[name].items() if holder != number]
            # A holder that has not described its copy yet changes nothing.
            if any(map(copy.is_split_with, others)) or (
                not others and name in self._partitions[number].state.split_series
            ):
                split.add(name)
            if any(map(copy.has_moved_to, others)) or (others and self._has_split_ended(number, name, copy, others)):
                superseded.add(name)
            if any(copy.has_moved_to(other) and other.move_count > copy.move_count for other in others):
                adopted.add(name)
        self._set_split_series(number, split)
        # Unread input may still hold ticks from before the move.
        end_offset = self._retirement_offsets.pop(number, None)
        if superseded:
            end_offset = self._source.fetch_end_offset(number) if end_offset is None else end_offset
            if self._source.has_reached(number, end_offset):
                self._retire_series(number, superseded, adopted)
            else:
                self._retirement_offsets[number] = end_offset

    def _has_split_ended(self, number: int, name: str, copy: SeriesCopy, others: list[SeriesCopy]) -> bool:
        now, other_seq = time.monotonic(), max(other.seq for other in others)
        idle_period = self._idle_periods.get((number, name))
        if idle_period is None or idle_period.last_time != copy.last_time or other_seq < idle_period.other_seq:
            idle_period = self._idle_periods[number, name] = _IdlePeriod(copy.last_time, now, other_seq)
        return (
            now - idle_period.start_time >= _SPLIT_END_SECONDS
            and other_seq - idle_period.other_seq >= _SPLIT_END_OBSERVATIONS
            and any(other.last_time > copy.last_time for other in others)
        )

    def _set_split_series(self, number: int, names: Set[str]) -> None:
        if new := set(names).difference(*(partition.state.split_series for partition in self._partitions.values())):
            self._metrics.split.inc(len(new))
            self._log_series("series on two partitions", logging.WARNING, number, new, fix="key the ticks by series")
        self._partitions[number].state.set_split_series(names)

    def _retire_series(self, number: int, names: Set[str], adopted: Set[str]) -> None:
        for result in self._partitions[number].retire_series(names, adopted):
            self._publish_result(result)
        self._log_series("series retired", logging.INFO, number, names)

    def _log_series(self, event: str, level: int, number: int, names: Collection[str], **details: object) -> None:
        details |= {"partition": number, "count": len(names), "series": sorted(names)[:_MAX_LOGGED_NAMES]}
        log.log(level, event, extra={"stream": self._metrics.stream, **details})
